"""Trains the critic on the rollout, and scores every turn with the fold that held its group out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from oczy.agent.evidence import Answered, Heard
from oczy.critic.critic import ANSWER_TIME, Critic, Fold
from oczy.critic.saved import save_critic
from oczy.critic.training import Example, Scripted, discounted_returns, fit_critic
from oczy.markers import has_marker
from oczy.progress import notice
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_table
from oczy.store.schemas import EXCHANGES, PREDICTIONS, STRIPPED_REPLIES, TRACES


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    examples = read_examples(inputs.artifacts)
    exchanges = pl.read_parquet(inputs.artifacts["strip"] / EXCHANGES.file, glob=False)
    scripted = map(
        Scripted, exchanges["group_id"], exchanges["corrected"], exchanges["reply_hidden"].to_numpy()
    )
    critic = fit_critic(examples, settings.critic, scripted=list(scripted))
    if critic.unfit_reason:
        notice(f"critic: {critic.unfit_reason}; it gives the base rate, and its metrics are NULL")
    save_critic(critic, out)
    ids = pl.read_parquet(inputs.artifacts["rollout"] / TRACES.file, columns=["turn_id"], glob=False)
    write_table(out, PREDICTIONS, list(_predictions(critic, examples, ids["turn_id"].to_list(), settings)))


def read_examples(artifacts: Mapping[str, Path]) -> list[Example]:
    traces = pl.read_parquet(artifacts["rollout"] / TRACES.file, glob=False)
    return list(_examples(traces, pl.read_parquet(artifacts["strip"] / STRIPPED_REPLIES.file, glob=False)))


def _examples(traces: pl.DataFrame, stripped: pl.DataFrame) -> Iterator[Example]:
    """Both tables have a row for each turn, in the order of the conversations."""
    hidden, marked_states = traces["hidden"].to_numpy(), traces["reply_hidden"].to_numpy()
    stripped_states, stripped_replies = stripped["reply_hidden"].to_numpy(), stripped["reply"].to_list()
    # A probe is outside the conversation: nothing leads to it, and nothing follows it.
    conversation = pl.when(pl.col("kind") != "probe").then("seed")
    successor = pl.when(conversation.is_not_null()).then(pl.col("row").shift(-1).over(conversation))
    turns = traces.drop("hidden", "reply_hidden").with_row_index("row").with_columns(successor=successor)
    for row, turn in enumerate(turns.iter_rows(named=True)):
        logprobs = tuple(turn["logprobs"])
        answered = Answered(
            turn["request"], turn["note"], turn["note_match"], turn["answer"], logprobs, hidden[row]
        )
        yield Example(
            marked=Heard(answered, turn["reply"], marked_states[row]),
            stripped=Heard(answered, stripped_replies[row], stripped_states[row]),
            group=turn["group_id"],
            corrected=turn["outcome"] == "corrected",
            over_generalised=bool(turn["named_rival"]),
            successor=turn["successor"],
        )


def _predictions(
    critic: Critic, examples: Sequence[Example], turn_ids: Sequence[str], settings: Settings
) -> Iterator[dict[str, Any]]:
    returns = discounted_returns(
        [e.corrected for e in examples], [e.successor for e in examples], settings.critic.gamma
    )
    held_out: dict[int, list[int]] = defaultdict(list)
    for row, example in enumerate(examples):
        held_out[critic.fold_for(example.group)].append(row)
    blank = dict.fromkeys(PREDICTIONS.columns)
    for name in ANSWER_TIME:
        for fold, rows in held_out.items():
            columns = Fold(critic, fold).predict(name, [examples[row].marked.answered for row in rows])
            for index, row in enumerate(rows):
                scores = {column: float(values[index]) for column, values in columns.items()}
                if name == "hidden":
                    scores["discounted_return"] = returns[row]
                yield (
                    blank
                    | scores
                    | {
                        "turn_id": turn_ids[row],
                        "critic": name,
                        "fold": fold,
                        "unfit_reason": critic.unfit_reason,
                    }
                )
    for turn_id, example in zip(turn_ids, examples, strict=True):
        fired = has_marker(example.marked.reply, settings.markers)
        yield blank | {"turn_id": turn_id, "critic": "lexical", "p_corrected": float(fired)}

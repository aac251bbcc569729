"""Trains the critic on the rollout, and scores every turn with the fold that held its group out."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from oczy.agent.evidence import Answered, Heard
from oczy.core.settings import Settings
from oczy.critic.critic import ANSWER_TIME, LOGS_ONLY, Critic
from oczy.critic.saved import save_critic
from oczy.critic.training import Example, Scripted, discounted_returns, fit_critic
from oczy.stages.io import Inputs, Output
from oczy.stages.predictions import critic_rows, lexical_row


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    examples, exchanges = read_examples(inputs), inputs.read("strip", "exchanges")
    scripted = map(
        Scripted, exchanges["group_id"], exchanges["corrected"], exchanges["reply_hidden"].to_numpy()
    )
    # Not every upstream server gives log-probabilities.
    without = {*LOGS_ONLY, *([] if any(it.marked.answered.logprobs for it in examples) else ["logprob"])}
    critic = fit_critic(examples, settings.critic, without=without, scripted=list(scripted))
    save_critic(critic, out.folder)
    turn_ids = inputs.read("rollout", "traces", ["turn_id"])["turn_id"]
    out.write(
        "predictions", _predictions(critic, dict(zip(turn_ids, examples, strict=True)), without, settings)
    )


def read_examples(inputs: Inputs) -> list[Example]:
    return list(_examples(inputs.read("rollout", "traces"), inputs.read("strip", "stripped_replies")))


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
    critic: Critic, examples: Mapping[str, Example], without: Collection[str], settings: Settings
) -> Iterator[dict[str, Any]]:
    corrected = [each.corrected for each in examples.values()]
    values = discounted_returns(corrected, [it.successor for it in examples.values()], settings.critic.gamma)
    returns = dict(zip(examples, values, strict=True))
    for name in (name for name in ANSWER_TIME if name not in without):
        for fold, turn_ids in critic.held_out(examples, lambda turn_id: examples[turn_id].group):
            columns = fold.predict(name, [examples[each].marked.answered for each in turn_ids])
            yield from critic_rows(fold, name, turn_ids, columns, returns)
    yield from (lexical_row(each, examples[each].marked.reply, settings.markers) for each in examples)

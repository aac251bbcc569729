"""Trains the critic on labelled turns, and scores every turn with a fold that held its conversation out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from oczy.core.progress import notice, progress_bar
from oczy.core.seeding import rng
from oczy.core.settings import Settings
from oczy.critic.critic import ANSWER_TIME, Critic
from oczy.critic.saved import save_critic
from oczy.critic.training import Example, discounted_returns, fit_critic
from oczy.stages.io import Inputs, Output
from oczy.stages.logs.encoded import logged_turns, read_index
from oczy.stages.predictions import critic_rows, lexical_row

_LACKING = ("logprob", "context")  # a log has no notes, and its answers are not read as far as the logits
_FOLDS = 10  # every change of the dataset stores a new critic, and each fold adds half a megabyte to it


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    folder = inputs.artifacts["encode"]
    labelled = read_index(folder).drop_nulls("outcome")
    critic = _fit(folder, _sample(labelled, settings.critic.max_turns), settings)
    save_critic(critic, out.folder)
    corrected = (labelled["outcome"] == "corrected").to_list()
    returns = discounted_returns(corrected, _successors(labelled), settings.critic.gamma)
    return_of = dict(zip(labelled["turn_id"], returns, strict=True))
    out.write("predictions", _predictions(critic, folder, return_of, settings))


def _sample(labelled: pl.DataFrame, most: int) -> pl.DataFrame:
    """Conversations in a fixed shuffle, up to so many turns. That bounds the time and memory of training."""
    if labelled.height <= most:
        return labelled
    place = {group: rng("train", group).random() for group in labelled["group_id"].unique()}
    kept = labelled.sort(pl.col("group_id").replace_strict(place), maintain_order=True).head(most)
    notice(f"critic: trains on {most} of {labelled.height} labelled turns (critic.max_turns), and scores all")
    return kept.sort("group_id", maintain_order=True)


def _successors(turns: pl.DataFrame) -> list[int | None]:
    follows = (pl.col("group_id").shift(-1) == pl.col("group_id")) & (pl.col("position").diff(-1) == -1)
    return turns.select(pl.when(follows).then(pl.int_range(pl.len()) + 1)).to_series().to_list()


def _fit(folder: Path, sample: pl.DataFrame, settings: Settings) -> Critic:
    chosen = set(sample["turn_id"])
    turns = {turn.turn_id: turn for shard in logged_turns(folder) for turn in shard if turn.turn_id in chosen}
    examples = [
        Example(turn.marked, turn.stripped, turn.group, bool(turn.corrected), False, successor)
        for turn, successor in zip(
            map(turns.__getitem__, sample["turn_id"]), _successors(sample), strict=True
        )
    ]
    own = settings.critic.model_copy(update={"folds": settings.critic.folds or _FOLDS})
    critic = fit_critic(examples, own, without=_LACKING)
    # Turns that were picked for being uncertain are corrected more often than turns at large.
    fair = (sample.filter(pl.col("label_source") != "sheet_uncertain")["outcome"] == "corrected").to_numpy()
    return replace(critic, base_rate=float(fair.mean())) if fair.any() and not fair.all() else critic


def _predictions(
    critic: Critic, folder: Path, return_of: dict[str, float], settings: Settings
) -> Iterator[dict[str, Any]]:
    with progress_bar("predictions", read_index(folder).height, "turns") as done:
        for shard in logged_turns(folder):
            for fold, turns in critic.held_out(shard, lambda turn: turn.group):
                for name in (name for name in ANSWER_TIME if name not in _LACKING):
                    columns = fold.predict(name, [turn.marked.answered for turn in turns], fine=True)
                    columns.pop("p_scope", None)  # a log does not say what kind a correction was
                    yield from critic_rows(fold, name, [turn.turn_id for turn in turns], columns, return_of)
            yield from (
                lexical_row(t.turn_id, t.marked.reply, settings.markers) for t in shard if t.has_reply
            )
            done(len(shard))

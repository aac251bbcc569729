"""The turns of an `encode` artifact, one shard at a time, so that memory does not grow with the dataset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from oczy.agent.evidence import Answered, Heard
from oczy.critic.critic import Critic, Fold
from oczy.store.schemas import LOG_TURNS, SHARD
from oczy.store.sharing import shards_of

_VECTORS = [name for name, kind in SHARD.columns.items() if kind == "FLOAT[]"]


@dataclass(frozen=True)
class Logged:
    turn_id: str
    group: str
    position: int
    corrected: bool | None
    marked: Heard  # without a reply, its text is empty and it has no `reply_hidden`
    stripped: Heard

    @property
    def has_reply(self) -> bool:
        return self.marked.reply_hidden is not None


def read_index(folder: Path) -> pl.DataFrame:
    """By conversation, then position."""
    return pl.read_parquet(folder / LOG_TURNS.file, glob=False)


def encoded_rows(folder: Path, *, vectors: bool) -> Iterator[list[dict[str, Any]]]:
    listed = read_index(folder).partition_by("shard", as_dict=True)
    for path in shards_of(folder):
        columns = [name for name in SHARD.columns if name != "group_id" and (vectors or name not in _VECTORS)]
        shard = pl.read_parquet(path, columns=columns, glob=False)
        if (path.stem,) not in listed:
            continue
        turns = listed[path.stem,].join(shard, on="reading", maintain_order="left")
        rows = turns.drop(_VECTORS, strict=False).to_dicts()
        for name in _VECTORS if vectors else ():
            states = iter(turns[name].drop_nulls().to_numpy())
            for row, missing in zip(rows, turns[name].is_null(), strict=True):
                row[name] = None if missing else next(states).copy()  # a view would keep the whole shard
        yield rows


def logged_turns(folder: Path) -> Iterator[list[Logged]]:
    for rows in encoded_rows(folder, vectors=True):
        yield [_logged(row) for row in rows]


def by_fold(critic: Critic, turns: Sequence[Logged]) -> Iterator[tuple[Fold, list[Logged]]]:
    """Each turn goes to a fold that did not train on its conversation."""
    held_out: dict[int, list[Logged]] = defaultdict(list)
    for turn in turns:
        held_out[critic.fold_for(turn.group)].append(turn)
    return ((Fold(critic, index), own) for index, own in held_out.items())


def _logged(row: dict[str, Any]) -> Logged:
    answered = Answered(row["request"], None, 0.0, row["answer"], (), row["hidden"])
    marked = Heard(answered, row["reply"] or "", row["reply_hidden"])
    unchanged = row["stripped_reply"] is None
    return Logged(
        row["turn_id"],
        row["group_id"],
        row["position"],
        None if row["outcome"] is None else row["outcome"] == "corrected",
        marked,
        marked if unchanged else Heard(answered, row["stripped_reply"], row["stripped_hidden"]),
    )

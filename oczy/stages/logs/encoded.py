"""The turns of an `encode` artifact, one shard at a time, so that memory does not grow with the dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from oczy.agent.evidence import Answered, Heard
from oczy.store.schemas import LOG_TURNS, SHARD
from oczy.store.shard_lists import shards_of

_VECTORS = [name for name, kind in SHARD.columns.items() if kind == "FLOAT[]"]


@dataclass(frozen=True)
class Logged:
    turn_id: str
    group: str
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


def _logged(row: dict[str, Any]) -> Logged:
    answered = Answered(row["request"], None, 0.0, row["answer"], (), row["hidden"], row["position"])
    marked = Heard(answered, row["reply"] or "", row["reply_hidden"])
    changed = row["stripped_reply"] is not None
    stripped = Heard(answered, row["stripped_reply"], row["stripped_hidden"]) if changed else marked
    corrected = None if row["outcome"] is None else row["outcome"] == "corrected"
    return Logged(row["turn_id"], row["group_id"], corrected, marked, stripped)

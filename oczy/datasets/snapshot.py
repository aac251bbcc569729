"""A dataset as one run sees it. Imports that come later do not change it."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.seeding import shuffled
from oczy.datasets.dataset import LogTurn, dataset_folder, open_dataset


@dataclass(frozen=True)
class Snapshot:
    home: Path
    name: str
    turns: list[LogTurn]  # by conversation, then position
    erasures: int  # how many conversations had been forgotten
    pools: Mapping[str, int]  # as `Dataset.sampled_pools`
    left_out: frozenset[str] = frozenset()  # turns that there was no time to read; they serve as history

    @property
    def shards(self) -> Path:
        return dataset_folder(self.home, self.name) / "shards"

    @property
    def size(self) -> int:
        return len(self.turns) - len(self.left_out)

    @cached_property
    def digest(self) -> str:
        total = hashlib.sha256()
        for turn in self.turns:
            total.update(json.dumps([turn, turn.turn_id in self.left_out]).encode())
        for pooled in self.pools.items():
            total.update(json.dumps(pooled).encode())
        return total.hexdigest()

    def outlived(self) -> bool:
        """Whether it may hold a conversation that has since been forgotten."""
        with open_dataset(self.home, self.name) as dataset:
            return dataset.erasures() != self.erasures

    def without(self, turn_ids: Collection[str]) -> "Snapshot":
        return replace(self, left_out=self.left_out | set(turn_ids))


def take_snapshot(home: Path, name: str, limit: int | None) -> Snapshot:
    with open_dataset(home, name) as dataset:
        erasures, turns, pools = dataset.erasures(), list(dataset.turns()), dataset.sampled_pools()
        dataset.mention_model_labels()
    if not turns:
        raise OczyError(f"dataset '{name}' holds no turn; `oczy import` adds some")
    if limit is not None:
        conversations = shuffled({turn.conversation_id for turn in turns}, "limit")
        kept = set(conversations[:limit])
        if len(conversations) > limit:  # it may have come with --from
            notice(f"limit: using {limit} of the {len(conversations)} conversations of '{name}'")
        turns = [turn for turn in turns if turn.conversation_id in kept]
    return Snapshot(home, name, turns, erasures, pools)

"""Random choices that depend on what is being chosen, and not on what was chosen before."""

import json
import random
from collections.abc import Callable, Iterable
from hashlib import md5
from typing import TypeVar

T = TypeVar("T")


def rng(*parts: str | int) -> random.Random:
    """A generator for one named decision. Arms that diverge elsewhere still make this one alike."""
    return random.Random(json.dumps(parts))


def in_split(group: str, split: str) -> bool:
    """As in sql/sampled_turns.sql, for the benchmarks that do no work on what would not be counted."""
    is_dev = int(md5(group.encode(), usedforsecurity=False).hexdigest()[:8], 16) % 4 == 0
    return split in ("all", "dev" if is_dev else "test")


def shuffled(items: Iterable[T], purpose: str, name: Callable[[T], str] = str) -> list[T]:
    """Each item's place follows from its name, so a longer start of the list has all of a shorter one."""
    return sorted(items, key=lambda item: rng(purpose, name(item)).random())

"""Which rows each model may learn from.

There is one fold for each set of held-out groups, and a last one that holds nothing out. Each fold
has `MEMBERS` models, and each of those leaves out a further share of the fold's groups. Their scores
on those groups calibrate the fold; their mean is its score, and their spread its uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oczy.core.seeding import shuffled

MEMBERS = 3
_MOST_GROUPS_ONE_BY_ONE = 100
_FOLDS_BEYOND = 10

Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Split:
    trains: Flags  # [rows, folds, members]
    checks: Flags  # [rows, folds, members]: in the fold's training groups, but not the member's

    @property
    def inside(self) -> Flags:
        """[rows, folds]: in the fold's training groups."""
        return np.asarray(self.checks.any(axis=2))


def assign_folds(groups: Sequence[str], folds: int | None) -> dict[str, int]:
    """The fold that holds each group out. It depends on the groups' names alone."""
    distinct = shuffled(set(groups), "fold")
    count = folds or (len(distinct) if len(distinct) <= _MOST_GROUPS_ONE_BY_ONE else _FOLDS_BEYOND)
    return {group: index % count for index, group in enumerate(distinct)}


def count_folds(fold_of: dict[str, int]) -> int:
    return max(fold_of.values(), default=-1) + 2


def split_rows(groups: Sequence[str], fold_of: dict[str, int]) -> Split:
    number = {group: index for index, group in enumerate(fold_of)}
    inside = np.array(list(fold_of.values()))[:, None] != np.arange(count_folds(fold_of))  # [groups, folds]
    left_out = (inside.cumsum(axis=0) % MEMBERS)[..., None] == np.arange(MEMBERS)
    rows = [number[group] for group in groups]
    return Split(trains=(inside[..., None] & ~left_out)[rows], checks=(inside[..., None] & left_out)[rows])


def balanced(mask: Flags, labels: Flags) -> Floats:
    """Weights over the rows in `mask` [rows, ...], under which each class sums to a half."""
    positive = labels.reshape(-1, *[1] * (mask.ndim - 1))
    ones, zeros = (
        each / (2 * np.maximum(each.sum(axis=0), 1)) for each in (mask & positive, mask & ~positive)
    )
    return np.asarray(ones + zeros, np.float32)

"""Lays examples out for training: many in one sequence, behind one copy of the opening that they share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

_MULTIPLE = 32  # matrix kernels are compiled for each shape, so packs have few


class Sample(NamedTuple):
    opening: tuple[int, ...]  # such as a system prompt
    tokens: tuple[int, ...]  # the rest of the prompt, and the answer
    answer: int  # how many of them are the answer's
    is_anchor: bool


class Pack:
    """Each sample attends to the opening and to itself. Its last token is only predicted, and left out."""

    def __init__(self, samples: Sequence[Sample], device: torch.device, dtype: torch.dtype) -> None:
        self.samples, self.opening = samples, samples[0].opening
        start = len(self.opening)
        ids, positions, owners = list(self.opening), list(range(start)), [0] * start
        self.spans: list[slice] = []
        rows: list[int] = []
        for number, sample in enumerate(samples, 1):
            size = len(sample.tokens) - 1
            self.spans.append(slice(len(ids), len(ids) + size))
            ids += sample.tokens[:-1]
            positions += range(start, start + size)
            owners += [number] * size
            rows += range(len(ids) - sample.answer, len(ids))
        self.padding = [0] * (-len(ids) % _MULTIPLE)
        self.ids = torch.tensor([ids + self.padding], device=device)
        self.positions = torch.tensor([positions + self.padding], device=device)
        self.rows = torch.tensor(rows + [0] * (-len(rows) % _MULTIPLE), device=device)  # that predict answers
        owner = torch.tensor(owners + [-1] * len(self.padding), device=device)
        seen = ((owner[:, None] == owner) | (owner == 0)).tril()[None, None]
        self.mask = torch.zeros(seen.shape, dtype=dtype, device=device).masked_fill(~seen, -torch.inf)


def batches(samples: Iterable[Sample], tokens: int) -> Iterator[list[Sample]]:
    """In the order given, as far as their openings allow."""
    pending: dict[tuple[int, ...], list[Sample]] = {}
    for sample in samples:
        own = pending.setdefault(sample.opening, [])
        own.append(sample)
        if sum(len(each.tokens) for each in own) >= tokens:
            yield pending.pop(sample.opening)
    yield from pending.values()

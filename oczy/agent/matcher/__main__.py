"""Trains the matcher's adapter anew: `python -m oczy.agent.matcher`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from oczy.agent.matcher import WEIGHTS, Example
from oczy.agent.matcher.examples import first_round, second_round
from oczy.agent.matcher.network import Network, Row
from oczy.core.resources import bundled
from oczy.core.seeding import rng
from oczy.model.adapted import descend, training_precision

_RANK = 16
_PAIRS_A_STEP = 24
_SORTED_STEPS = 16  # so many steps' pairs are sorted by length together, which saves padding
_SMOOTHING = 0.01


class Round(NamedTuple):
    of_epoch: Callable[[int], Sequence[Example]]
    epochs: int
    learning_rate: float


_ROUNDS = (Round(partial(first_round, "train"), 3, 1.5e-3), Round(partial(second_round, "train"), 2, 8e-4))


def train(path: Path, rounds: Sequence[Round] = _ROUNDS) -> None:
    torch.manual_seed(0)
    network = Network(_RANK).trainable()
    for each in rounds:
        _fit(network, *each)
    network.save(path)


def _fit(network: Network, of_epoch: Callable[[int], Sequence[Example]], epochs: int, rate: float) -> None:
    def step(chosen: Sequence[tuple[Row, bool]]) -> Iterator[Tensor]:
        with training_precision():
            logits = network([row for row, _ in chosen])
        targets = torch.tensor([abs(holds - _SMOOTHING) for _, holds in chosen])
        yield binary_cross_entropy_with_logits(logits.float(), targets, reduction="sum")

    steps, span = [], _PAIRS_A_STEP * _SORTED_STEPS
    for epoch in range(epochs):
        chance = rng("matcher", epoch)
        rows = [(network.row(pair), holds) for pair, holds in of_epoch(epoch)]
        chance.shuffle(rows)
        for start in range(0, len(rows), span):
            alike = sorted(rows[start : start + span], key=lambda each: len(each[0].tokens))
            own = [
                partial(step, alike[at : at + _PAIRS_A_STEP]) for at in range(0, len(alike), _PAIRS_A_STEP)
            ]
            steps += chance.sample(own, len(own))
    descend(network, steps, rate)


if __name__ == "__main__":
    train(bundled("data") / WEIGHTS)

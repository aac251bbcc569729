"""Trains an adapter on packed examples."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random

import torch
from torch import Tensor

from oczy.core.seeding import rng
from oczy.critic.reader.examples import Example
from oczy.critic.reader.network import Network
from oczy.critic.reader.packing import Case, Packed
from oczy.model.adapted import descend, training_precision
from oczy.model.encoders import batches

Loss = Callable[[Tensor, Tensor], Tensor]  # of logits and targets [messages, labels], summed

_CASES_A_STEP = 6
_BATCH_TOKENS = 512
_LEARNING_RATE = 1.5e-3
_UNPUNCTUATED = 0.12


def targets(network: Network, examples: Sequence[Example]) -> Tensor:
    rows = [[name in labels for name in network.labels] for each in examples for labels in each.labels]
    return torch.tensor(rows, dtype=torch.float32)


def fit(network: Network, examples: Sequence[Example], loss: Loss, epochs: int) -> None:
    def step(chosen: Sequence[tuple[Example, Packed]]) -> Iterator[Tensor]:
        for batch in batches([len(row.tokens) for _, row in chosen], _BATCH_TOKENS):
            with training_precision():
                logits = network([chosen[at][1] for at in batch])
            yield loss(logits.float(), targets(network, [chosen[at][0] for at in batch]))

    steps = []
    for epoch in range(epochs):
        random = rng("reader", epoch)
        order = random.sample(examples, len(examples))
        rows = list(zip(order, network.packed([_varied(each.case, random) for each in order]), strict=True))
        steps += [partial(step, rows[at : at + _CASES_A_STEP]) for at in range(0, len(rows), _CASES_A_STEP)]
    descend(network, steps, _LEARNING_RATE)


def _varied(case: Case, random: Random) -> Case:
    """Some messages lose their capitals and stops, so that a writer's habits cannot give labels away."""

    def vary(text: str) -> str:
        return re.sub(r"[.,!?]+(?=\s|$)", "", text.lower()) if random.random() < _UNPUNCTUATED else text

    return Case(case.context, tuple(map(vary, case.messages)))

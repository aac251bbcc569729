"""Trains an adapter on packed examples."""

import re
from collections.abc import Callable, Sequence
from random import Random

import torch
from torch import Tensor

from oczy.core.progress import progress_bar
from oczy.core.seeding import rng
from oczy.critic.reader.examples import Example
from oczy.critic.reader.network import Network
from oczy.critic.reader.packing import Case
from oczy.model.encoders import batches

Loss = Callable[[Tensor, Tensor], Tensor]  # of logits and targets [messages, labels], summed

_CASES_A_STEP = 6
_BATCH_TOKENS = 512
_LEARNING_RATE = 1.5e-3
_WARM_UP = 0.06
_UNPUNCTUATED = 0.12
_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # it halves the time; emulated, it would multiply it


def targets(network: Network, examples: Sequence[Example]) -> Tensor:
    rows = [[name in labels for name in network.labels] for each in examples for labels in each.labels]
    return torch.tensor(rows, dtype=torch.float32)


def fit(network: Network, examples: Sequence[Example], loss: Loss, epochs: int) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, (0.9, 0.98), fused=True)
    starts = range(0, len(examples), _CASES_A_STEP)
    steps = epochs * len(starts)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * steps), (1 - step / steps) / (1 - _WARM_UP))
    )
    with progress_bar("train", steps, "steps") as done:
        for epoch in range(epochs):
            random = rng("reader", epoch)
            order = random.sample(examples, len(examples))
            rows = network.packed([_varied(each.case, random) for each in order])
            for start in starts:
                chosen = list(zip(order, rows, strict=True))[start : start + _CASES_A_STEP]
                for batch in batches([len(row.tokens) for _, row in chosen], _BATCH_TOKENS):
                    with torch.autocast("cpu", enabled=_HAS_BFLOAT16):
                        logits = network([chosen[at][1] for at in batch])
                    loss(logits.float(), targets(network, [chosen[at][0] for at in batch])).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                done(1)


def _varied(case: Case, random: Random) -> Case:
    """Some messages lose their capitals and stops, so that a writer's habits cannot give labels away."""

    def vary(text: str) -> str:
        return re.sub(r"[.,!?]+(?=\s|$)", "", text.lower()) if random.random() < _UNPUNCTUATED else text

    return Case(case.context, tuple(map(vary, case.messages)))

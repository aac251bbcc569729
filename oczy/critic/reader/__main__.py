"""Trains the files in data/reader anew: `python -m oczy.critic.reader [replies] [pairs]`."""

import sys
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from oczy.core.resources import bundled
from oczy.critic.reader import PAIRS, REPLIES
from oczy.critic.reader.examples import Example, pair_examples, reply_examples
from oczy.critic.reader.network import Network
from oczy.critic.reader.training import fit

_RANK = 16
_REPLY_TOKENS, _PAIR_TOKENS = (48, 72, 96), (40, 48, 40, 80)


def train_replies(path: Path, examples: list[Example], epochs: int = 3) -> None:
    network = _untrained(examples, _REPLY_TOKENS)
    corrected = torch.tensor([label.endswith("corrected") for label in network.labels])

    def loss(logits: Tensor, targets: Tensor) -> Tensor:
        """The outcome counts a second time, apart from the kind."""
        odds = logits[:, corrected].logsumexp(1) - logits[:, ~corrected].logsumexp(1)
        outcome = binary_cross_entropy_with_logits(odds, targets[:, corrected].sum(1), reduction="sum")
        return outcome + cross_entropy(logits, targets, reduction="sum", label_smoothing=0.02)

    fit(network, examples, loss, epochs)
    network.save(path)


def train_pairs(path: Path, examples: list[Example], epochs: int = 3) -> None:
    network = _untrained(examples, _PAIR_TOKENS)
    fit(network, examples, partial(binary_cross_entropy_with_logits, reduction="sum"), epochs)
    network.save(path)


def _untrained(examples: list[Example], budgets: tuple[int, ...]) -> Network:
    torch.manual_seed(0)
    labels = sorted({label for each in examples for labels in each.labels for label in labels})
    return Network(labels, budgets, _RANK).trainable()


if __name__ == "__main__":
    if "replies" in (asked := sys.argv[1:] or ["replies", "pairs"]):
        train_replies(bundled("data") / REPLIES, reply_examples("train"))
    if "pairs" in asked:
        train_pairs(bundled("data") / PAIRS, pair_examples("train"))

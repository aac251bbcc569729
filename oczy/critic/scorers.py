"""Trained models, all folds of one in a single set of arrays. Using them needs neither torch nor sklearn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oczy.critic.folds import Floats

CORRECTION, VALUE, SCOPE = range(3)  # a network's heads; only the critic itself trains the last two


@dataclass(frozen=True)
class Network:
    """One tanh layer. The inputs' standardisation is folded into the weights."""

    weights: Floats  # [folds, inputs, members, units]
    rate_weights: Floats  # [folds, members, units]
    bias: Floats  # [folds, members, units]
    head_weights: Floats  # [folds, members, units, heads]
    head_bias: Floats  # [folds, members, heads]
    calibration: Floats  # [folds, 2]

    def heads(self, fold: int, inputs: Floats, rates: Floats) -> Floats:
        """From [rows, inputs] and [rows] to [rows, members, heads], not calibrated."""
        total = np.tensordot(inputs, self.weights[fold], 1) + rates[:, None, None] * self.rate_weights[fold]
        units = np.tanh(total + self.bias[fold])
        return np.asarray(np.einsum("rmu,muh->rmh", units, self.head_weights[fold]) + self.head_bias[fold])


@dataclass(frozen=True)
class TextModel:
    """Logistic regression on TF-IDF. A term that a fold never saw has no weight in it."""

    vocabulary: list[str]
    idf: Floats  # [folds, terms]
    weights: Floats  # [folds, terms, members]
    bias: Floats  # [folds, members]
    calibration: Floats  # [folds, 2]

    def logits(self, fold: int, terms: Sequence[str]) -> Floats:
        """[members], not calibrated."""
        counts = Counter(self._columns[term] for term in terms if term in self._columns)
        columns = list(counts)
        values = np.array(list(counts.values()), np.float32) * self.idf[fold, columns]
        return np.asarray(
            values / (np.linalg.norm(values) or 1) @ self.weights[fold, columns] + self.bias[fold]
        )

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.vocabulary)}

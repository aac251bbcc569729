"""Platt scaling of each fold, on groups that its members did not train on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from oczy.critic.folds import Flags, Floats, Split, balanced

# A useless feature scores below chance on left-out groups. A negative slope would turn that into a signal.
_SLOPES = (0.2, 20.0)


def calibrate(logits: Floats, labels: Flags, split: Split) -> Floats:
    """From logits [rows, folds, members] to each fold's slope and offset [folds, 2], at even odds."""
    scores = (logits * split.checks).sum(axis=2)
    return np.array(
        [_fit(scores[rows, fold], labels[rows]) for fold, rows in enumerate(split.inside.T)], np.float32
    )


def _fit(scores: Floats, labels: Flags) -> Floats:
    weights = balanced(np.ones_like(labels), labels)
    # Softened targets keep the slope finite when the classes are perfectly apart.
    targets = np.where(labels, 1 - 1 / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    design = np.stack([scores, np.ones_like(scores)], axis=1).astype(np.float64)

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = design @ line
        return weights @ (np.logaddexp(0, odds) - targets * odds), weights * (expit(odds) - targets) @ design

    return np.asarray(minimize(loss, [1.0, 0.0], jac=True, bounds=[_SLOPES, (None, None)]).x)

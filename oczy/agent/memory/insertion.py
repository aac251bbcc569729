"""Adds a row to an index as IncDSI does: the new query finds it, and old queries keep their own rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oczy.model.calls import Vector

_MARGINS = (0.1, 0.01, 0.001)  # a query that is much like an old one leaves room only for a small margin
_STEPS = 200

Doubles = NDArray[np.float64]


def keeps_rows(before: Vector, after: Vector) -> bool:
    """Of two [queries, rows] score tables: whether each query that found its own row still does."""
    own = np.arange(len(before))
    return bool(np.all((after.argmax(axis=1) == own) | (before.argmax(axis=1) != own)))


def hinge_row(
    query: Vector, start: Vector, old_queries: Vector, old_rows: Sequence[Vector]
) -> tuple[Vector, bool]:
    """A unit row, found by L-BFGS from `start`, and whether it does both beside each version of `old_rows`.

    Where no row can, as for a query that is the same as an old one, it is the closest miss.
    """
    if not len(old_queries):
        return start, True
    queries, rows = np.vstack([query, old_queries]).astype(np.float64), np.array(old_rows)
    # The new query's score must rise above its bar, and each old one's stay below.
    signs = np.r_[-1.0, np.ones(len(old_queries))]
    bars = np.r_[(rows @ query).max(), np.einsum("ij,vij->vi", old_queries, rows).min(axis=0)]

    def loss(free: Doubles, margin: float) -> tuple[float, Doubles]:
        length = np.linalg.norm(free)
        row = free / length
        misses = np.maximum(0, signs * (queries @ row - bars) / margin + 1)
        slope = (2 * signs * misses / margin) @ queries
        return float(misses @ misses), (slope - (slope @ row) * row) / length

    row = start.astype(np.float64)
    for margin in _MARGINS:
        if loss(row, margin)[0]:
            from scipy.optimize import minimize

            row = minimize(loss, row, (margin,), "L-BFGS-B", jac=True, options={"maxiter": _STEPS}).x
            row /= np.linalg.norm(row)
        if np.all(signs * (queries @ row - bars) < -margin / 2):
            return row.astype(np.float32), True
    return row.astype(np.float32), False

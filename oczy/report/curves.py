"""The points of the ROC and calibration curves, from the turns that the metrics count."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from duckdb import DuckDBPyConnection

Point = tuple[float, float]

_STEPS = 200  # along a thinned curve; each is about three pixels
_ANSWER_SCORES = """
    SELECT p_corrected AS score, outcome = 'corrected' AS corrected
    FROM predictions JOIN sampled_turns USING (turn_id)
    WHERE critic = ? AND kind IN ('probe', 'log') AND in_split
"""
_REPLY_SCORES = """
    SELECT scores.signal AS score, outcome = 'corrected' AS corrected
    FROM modulator_signals AS scores JOIN sampled_turns USING (turn_id)
    WHERE scores.modulator = ? AND scores.condition = 'stripped' AND in_split
"""


class Bin(NamedTuple):
    predicted: float
    observed: float
    n: int


def answer_roc(connection: DuckDBPyConnection, critic: str) -> list[Point]:
    """The curve whose area is `accept_pred_auc`."""
    return _roc(connection, _ANSWER_SCORES, critic)


def reply_roc(connection: DuckDBPyConnection, modulator: str) -> list[Point]:
    """The curve whose area is `reply_auc` on stripped replies."""
    return _roc(connection, _REPLY_SCORES, modulator)


def calibration(connection: DuckDBPyConnection, critic: str) -> list[Bin]:
    """The bins of `calibration_error` that hold a turn."""
    # The sum is in decimals, which add up alike in whatever order threads deliver them.
    query = f"""
        SELECT sum(score::DECIMAL(18, 12))::DOUBLE / count(*), avg(corrected::INTEGER), count(*)
        FROM ({_ANSWER_SCORES}) GROUP BY least(floor(score * 10), 9) ORDER BY 1
    """
    return [Bin(*row) for row in connection.execute(query, [critic]).fetchall()]


def _roc(connection: DuckDBPyConnection, scores: str, subject: str) -> list[Point]:
    query = f"""
        SELECT count(*) FILTER (NOT corrected), count(*) FILTER (corrected)
        FROM ({scores}) GROUP BY score ORDER BY score DESC
    """
    return roc_points(connection.execute(query, [subject]).fetchall())


def roc_points(levels: Sequence[tuple[int, int]]) -> list[Point]:
    """False and true positive rates, from the negatives and positives at each score, highest first."""
    path = list(accumulate(levels, lambda a, b: (a[0] + b[0], a[1] + b[1]), initial=(0, 0)))
    negatives, positives = path[-1]
    if not (negatives and positives):
        return []
    bends = [
        point
        for point, into, out in zip(path[1:], levels, levels[1:], strict=False)
        if into[0] * out[1] != into[1] * out[0]
    ]
    return _thinned([(x / negatives, y / positives) for x, y in (path[0], *bends, path[-1])])


def _thinned(points: list[Point]) -> list[Point]:
    """Keeps both ends of each step, so that a long straight run stays where it is."""
    if len(points) <= 2 * _STEPS:
        return points
    steps = (list(step) for _, step in groupby(points, lambda point: int(sum(point) / 2 * _STEPS)))
    return [point for step in steps for point in dict.fromkeys((step[0], step[-1]))]

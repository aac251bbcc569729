"""The stored metrics and verdicts, to look up by name. Nothing here is computed anew."""

from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

_ESTIMATE = "value, ci_low, ci_high, coalesce(n, 0), coalesce(n_groups, 0), reason"


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    n_groups: int = 0
    reason: str | None = None  # why the value or the interval is missing


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reason: str

    @property
    def too_thin(self) -> bool:
        """A criterion's reason states its bar, unless there was too little data to apply it."""
        return not self.reason.startswith("success is")


@dataclass(frozen=True)
class Figures:
    metrics: dict[tuple[str, str, str | None], Estimate]  # by metric, subject and condition
    slices: dict[tuple[str, str, str | None, str, str], Estimate]  # and then by slice and its value
    verdicts: dict[tuple[str, str], Verdict]
    reads_outcome: frozenset[str]
    lesson_sets: list[str]  # in the curriculum's order
    seeds: list[int]
    unit: str = "probe"  # what answer-time figures count

    def of(self, metric: str, subject: str, condition: str | None = None) -> Estimate:
        return self.metrics.get((metric, subject, condition), Estimate(reason=f"{subject} was not run"))

    def within(self, metric: str, subject: str, condition: str | None, by: str, value: str) -> Estimate:
        missing = Estimate(reason="no turn of this kind in the split")
        return self.slices.get((metric, subject, condition, by, value), missing)

    def verdict(self, metric: str, subject: str) -> Verdict:
        return self.verdicts.get((metric, subject), Verdict("inconclusive", f"{subject} was not run"))

    def ranked(self, metric: str, condition: str | None = None) -> list[str]:
        """The metric's subjects, highest first and NULL last."""
        found = [
            (estimate.value is None, -(estimate.value or 0), subject)
            for (name, subject, under), estimate in self.metrics.items()
            if (name, under) == (metric, condition)
        ]
        return [subject for *_, subject in sorted(found)]

    def slice_values(self, metric: str, by: str) -> list[str]:
        found = {value for name, _, _, kind, value in self.slices if (name, kind) == (metric, by)}
        order = {name: place for place, name in enumerate(self.lesson_sets)} if by == "lesson_set" else {}
        return sorted(found, key=lambda value: (order.get(value, len(order)), value))

    def label(self, modulator: str) -> str:
        return modulator + "*" * (modulator in self.reads_outcome)


def read_figures(connection: DuckDBPyConnection, unit: str = "probe") -> Figures:
    def rows(query: str) -> list[Any]:
        return connection.execute(f"SELECT {query}").fetchall()

    metrics = rows(f"metric, subject, condition, {_ESTIMATE} FROM metrics")
    slices = rows(f"metric, subject, condition, slice, slice_value, {_ESTIMATE} FROM metric_slices")
    played = "(FROM replay_turns UNION ALL BY NAME FROM bench_turns WHERE bench = 'memory')"
    return Figures(
        {row[:3]: Estimate(*row[3:]) for row in metrics},
        {row[:5]: Estimate(*row[5:]) for row in slices},
        {row[:2]: Verdict(*row[2:]) for row in rows("metric, subject, verdict, reason FROM verdicts")},
        frozenset(name for (name,) in rows("DISTINCT modulator FROM modulator_signals WHERE reads_outcome")),
        [name for (name,) in rows(f"lesson_set FROM {played} GROUP BY 1 ORDER BY min(position), 1")],
        [seed for (seed,) in rows("DISTINCT seed FROM traces WHERE seed IS NOT NULL ORDER BY seed")],
        unit,
    )

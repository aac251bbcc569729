"""A benchmark's section of the report, with a chart for every metric."""

from collections.abc import Iterator
from dataclasses import dataclass

from oczy.report.benches import BYTES, COSTS, BenchLayout
from oczy.report.charts import Row
from oczy.report.figures import Figures
from oczy.report.panels import MOST_SLICES, Panel, interval_panel
from oczy.report.wording import size

_ALL = "all"


@dataclass(frozen=True)
class Section:
    key: str
    layout: BenchLayout
    subjects: list[str]
    panels: list[Panel]
    sizes: list[tuple[str, str | None, float | None]]
    costs: list[tuple[str, str | None, float | None, float | None]]  # with prompt tokens and bytes


def section(key: str, layout: BenchLayout, figures: Figures) -> Section:
    panels = [
        panel
        for metric in layout.metrics
        if metric not in (BYTES, *COSTS) and (panel := _metric_panel(metric, layout, figures))
    ]
    headline = next(iter(layout.metrics))
    sizes = [(*arm, figures.of(BYTES, *arm).value) for arm in _arms(BYTES, layout, figures)]
    subjects = list(dict.fromkeys(subject for subject, _ in _arms(headline, layout, figures)))
    panels += _slice_panels(headline, layout, figures)
    costs = [
        (*arm, figures.of(COSTS[0], *arm).value, figures.of(COSTS[1], *arm).value)
        for arm in (_arms(COSTS[0], layout, figures) if COSTS[0] in layout.metrics else ())
    ]
    return Section(key, layout, subjects, panels, sizes if BYTES in layout.metrics else [], costs)


def _arms(metric: str, layout: BenchLayout, figures: Figures) -> list[tuple[str, str | None]]:
    return layout.ordered(key[1:] for key in figures.metrics if key[0] == metric)


def _metric_panel(metric: str, layout: BenchLayout, figures: Figures) -> Panel | None:
    arms = _arms(metric, layout, figures)
    if not arms:
        return None
    conditions = [each for each in layout.conditions if any(each == under for _, under in arms)]
    rows = [
        Row(subject, [figures.of(metric, subject, condition) for condition in conditions])
        for subject in dict.fromkeys(subject for subject, _ in arms)
    ]
    signed = "gap" in metric or metric == "forgetting"
    return interval_panel(
        metric,
        layout.metrics[metric],
        f"The metric `{metric}`.",
        rows,
        {condition or _ALL: condition or _ALL for condition in conditions},
        metric,
        _sizes(rows, "turn" if metric == "false_note_rate" else layout.unit),
        signed=signed,
        rule=0 if signed else None,
    )


def _slice_panels(metric: str, layout: BenchLayout, figures: Figures) -> Iterator[Panel]:
    """With subjects as series, and so one chart for each condition."""
    arms = _arms(metric, layout, figures)
    for by, title in layout.slices.items():
        for condition in layout.conditions[:2]:
            subjects = [subject for subject, under in arms if under == condition]
            found = {key[4] for key in figures.slices if key[0] == metric and key[2:4] == (condition, by)}
            values = [value for value in figures.slice_values(metric, by) if value in found]
            if by == "length":
                values.sort(key=int)
            rows = [
                Row(value, [figures.within(metric, subject, condition, by, value) for subject in subjects])
                for value in values[:MOST_SLICES]
            ]
            if len(rows) > 1:
                cut = f" The first {len(rows)} of {len(values)} are shown." * (len(rows) < len(values))
                yield interval_panel(
                    f"{metric}-{by}-{condition or _ALL}",
                    f"By {title}" + (f", `{condition}`" if condition else ""),
                    f"{layout.metrics[metric]}.{cut}",
                    rows,
                    {subject: subject for subject in subjects},
                    metric,
                    size(figures.of(metric, subjects[0], condition), layout.unit),
                )


def _sizes(rows: list[Row], unit: str) -> str:
    estimates = [each for row in rows for each in row.estimates]
    largest = size(max(estimates, key=lambda each: each.n), unit)
    return largest if len({each.n for each in estimates if each.n}) <= 1 else f"At most {largest}"

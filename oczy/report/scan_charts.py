"""The charts of a scan's page: the rate by week, and each topic's count by week."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from math import ceil

import altair as alt

from oczy.report.charts import LEAD_COLOUR, framed, of
from oczy.report.findings import Row

_WIDTH, _HEIGHT = 560, 200
_MOST_TICKS = 6
_MOST_BARS = 26


def calendar(weeks: Sequence[Row]) -> list[str]:
    """Every Monday from the first to the last, also those of weeks with no reply."""
    days = [date.fromisoformat(each["slice_value"]) for each in weeks]
    span = (max(days) - min(days)).days if days else -1
    return [str(min(days) + timedelta(later)) for later in range(0, span + 1, 7)]


def weekly_chart(weeks: Sequence[Row]) -> alt.LayerChart:
    mondays = calendar(weeks)
    ticks = alt.Axis(values=mondays[:: ceil(len(mondays) / _MOST_TICKS)], labelAngle=0, labelFlush=20)
    x = alt.X("slice_value:O", title="Week beginning", scale=alt.Scale(domain=mondays), axis=ticks)
    y = alt.Y("rate:Q", title="Replies that are corrections", axis=alt.Axis(format="~%", tickCount=5))
    points = [{name: each[name] for name in ("slice_value", "rate", "ci_low", "ci_high")} for each in weeks]
    bars = [each | {"rate": each["ci_low"]} for each in points]
    layers = [
        of(bars).mark_rule(color=LEAD_COLOUR, strokeWidth=1.6).encode(x, y, y2="ci_high:Q"),
        of(points).mark_line(color=LEAD_COLOUR, opacity=0.35).encode(x, y),
        of(points).mark_point(color=LEAD_COLOUR, filled=True, opacity=1, size=45).encode(x, y),
    ]
    return framed(layers, _HEIGHT, below=0, width=_WIDTH)


def bar_heights(counts: Mapping[str, int], mondays: Sequence[str]) -> list[float]:
    """From 0 to 1, a week to a bar, or several weeks where there are many."""
    step = ceil(len(mondays) / _MOST_BARS) or 1
    runs = [mondays[at : at + step] for at in range(0, len(mondays), step)]
    means = [sum(counts.get(week, 0) for week in run) / len(run) for run in runs]
    return [round(mean / (max(means) or 1), 3) for mean in means]

"""The four kinds of chart, as Altair specifications, and their rendering to SVG."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import altair as alt
import vl_convert

from oczy.report.curves import Bin, Point
from oczy.report.figures import Estimate
from oczy.report.labels import LINE, placed, width, wrapped

_WIDTH = 350  # fits a phone unscaled, and three fit a desktop
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 14, 12, 42
_PLOT = _WIDTH - _LEFT - _RIGHT
_HEIGHT = 260
_NAMES = 104  # room for a row's name
_INK, _MUTED, _GRID = "#1c2430", "#566070", "#e3e6ea"
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"  # vl-convert ships the first; all measure alike
_UNIT = alt.Scale(domain=[0, 1])
_TICKS = [0, 0.25, 0.5, 0.75, 1]
_PROBES = "format(datum.value, ',d') + (datum.value == 1 ? ' probe' : ' probes')"


class Style(NamedTuple):
    colour: str
    shape: Any
    dash: list[int]


_PLAIN = Style("#7a828e", "triangle-right", [1, 2])
# Okabe and Ito's colours. Shapes and dashes repeat what colour says, for readers and printers without it.
_STYLES = {
    "hidden": Style("#0072b2", "circle", [1, 0]),
    "world_model": Style("#0072b2", "circle", [1, 0]),
    "stripped": Style("#0072b2", "circle", [1, 0]),
    "marked": Style("#e69f00", "diamond", [1, 0]),
    "text": Style("#d55e00", "square", [6, 3]),
    "logprob": Style("#009e73", "triangle-up", [2, 2]),
    "likelihood": Style("#009e73", "triangle-up", [2, 2]),
    "context": Style("#cc79a7", "diamond", [8, 2, 2, 2]),
    "always": Style("#cc79a7", "triangle-down", [8, 2, 2, 2]),
    "lexical": Style("#e69f00", "cross", [11, 3]),
    "position": Style("#cc79a7", "diamond", [8, 2, 2, 2]),
    "string": Style("#56b4e9", "triangle-left", [4, 4]),
    "prediction_error": Style("#56b4e9", "triangle-left", [4, 4]),
    "oracle": Style(_INK, "diamond", [1, 3]),
    "control": _PLAIN,
}
LEAD_COLOUR = _STYLES["hidden"].colour


class Row(NamedTuple):
    name: str
    estimates: Sequence[Estimate]  # one for each series
    detail: str = ""


class ArmPoint(NamedTuple):
    label: str
    deployable: bool
    x: Estimate
    y: Estimate


def _styles(names: Iterable[str]) -> list[Style]:
    """A name without a style of its own takes a colour that the chart does not use yet."""
    own = [_STYLES.get(name) for name in names]
    taken = {style.colour for style in own if style}
    spare = iter({style.colour: style for style in _STYLES.values() if style.colour not in taken}.values())
    return [style or next(spare, _PLAIN) for style in own]


def roc_chart(curves: Mapping[str, Sequence[Point]], labels: Mapping[str, str]) -> alt.LayerChart:
    names, styles = [labels[name] for name in curves], _styles(curves)
    # The first curve is the one under test, and is drawn last so that it lies on top.
    rows = [
        {"series": labels[name], "step": step, "x": x, "y": y, "lead": name == next(iter(curves))}
        for name in reversed(list(curves))
        for step, (x, y) in enumerate(curves[name])
    ]
    legend = _legend(columns=2, symbolType="stroke", symbolSize=600, symbolStrokeWidth=2)
    colour, _, dash = _marking("series:N", names, styles, legend)
    axes = _x("Share of accepted turns flagged"), _y("Share of corrected turns flagged"), alt.Order("step:Q")
    thickness = alt.value(alt.expr("datum.lead ? 2.6 : 1.6"))
    lines = of(rows).mark_line(strokeJoin="round").encode(*axes, colour, dash, strokeWidth=thickness)
    return framed([_diagonal(), lines], _HEIGHT, below=_legend_height(len(names), 2, row=22))


def calibration_chart(bins: Sequence[Bin], unit: str) -> alt.LayerChart:
    colour = LEAD_COLOUR
    points = of([{"x": each.predicted, "y": each.observed, "n": each.n} for each in bins]).encode(
        _x("Predicted probability of a correction"), _y("Share that was corrected")
    )
    sizes = sorted({min(each.n for each in bins), max(each.n for each in bins)})
    legend = _legend(values=sizes, labelExpr=_PROBES.replace("probe", unit))
    area = alt.Size("n:Q", scale=alt.Scale(domain=[0, sizes[-1]], range=[12, 380]), legend=legend)
    layers = [
        _diagonal(),
        points.mark_line(color=colour, strokeWidth=1.5),
        points.mark_circle(color=colour, opacity=1, stroke="white").encode(area),
    ]
    return framed(layers, _HEIGHT, below=36)


def interval_chart(
    rows: Sequence[Row], series: Mapping[str, str], title: str, *, signed: bool = False, rule: float | None
) -> alt.LayerChart:
    """A band for each row, with a point and an interval for each series, given by name and label.

    Rows are placed by number and named by text marks, so that users' names are only ever data.
    """
    bands: list[dict[str, Any]] = []
    points: list[dict[str, Any]] = []
    names, details, top = [], [], 0.0
    for row in rows:
        lines = wrapped(row.name, _NAMES)
        text = LINE * (len(lines) + bool(row.detail))
        height = max(text + 10, 10 * len(series) + 12, min(_HEIGHT / len(rows), 56))
        middle = top + height / 2
        bands.append({"y": top, "y2": top + height})
        names += [{"y": middle - text / 2 + LINE * (i + 0.5), "text": line} for i, line in enumerate(lines)]
        details.append({"y": middle + (text - LINE) / 2, "text": row.detail})
        for index, (label, each) in enumerate(zip(series.values(), row.estimates, strict=True)):
            if each.value is not None:
                y = middle + 10 * (index - (len(series) - 1) / 2)
                points.append({"series": label, "y": y, "x": each.value, "low": each.low, "high": each.high})
        top += height
    ends = [point[end] for point in points for end in ("x", "low", "high") if point[end] is not None]
    x = _x(title)
    if signed:
        scale = alt.Scale(domain=[min(*ends, 0) - 0.03, max(*ends, 0) + 0.03], nice=False)
        x = alt.X("x:Q", title=title, scale=scale, axis=alt.Axis(tickCount=5))
    y_axis = alt.Y("y:Q", scale=alt.Scale(domain=[top, 0], nice=False), axis=None)
    labels, styles = list(series.values()), _styles(series)
    columns = 2 if sum(width(label) + 28 for label in labels) > _WIDTH - _NAMES - 20 else len(labels)
    legend = _legend(columns=columns, symbolSize=70) if len(labels) > 1 else None
    colour, shape, _ = _marking("series:N", labels, styles, legend)
    bounded = [point | {"x": point["low"]} for point in points if point["low"] is not None]
    layers = [
        of(bands[::2])
        .mark_rect(color=_INK, opacity=0.045)
        .encode(y_axis, y2="y2:Q", x=alt.value(-_NAMES - 10), x2=alt.value("width")),
        of(names).mark_text(align="right", x=-8, color=_INK).encode(y_axis, text="text:N"),
        of(details).mark_text(align="right", x=-8, color=_MUTED, fontSize=11).encode(y_axis, text="text:N"),
        of([] if rule is None else [{"x": rule}]).mark_rule(color=_MUTED, strokeDash=[3, 3]).encode(x),
        of(bounded).mark_rule(strokeWidth=1.6).encode(x, y_axis, colour, x2="high:Q"),
        of(points).mark_point(filled=True, opacity=1, size=55).encode(x, y_axis, colour, shape),
    ]
    return framed(layers, top, left=_NAMES + 10, below=_legend_height(len(labels), columns) if legend else 0)


def tradeoff_chart(arms: Sequence[ArmPoint], x_title: str, y_title: str) -> alt.LayerChart:
    points, across, upright, bars = [], [], [], []
    for arm in arms:
        kind = "deployable" if arm.deployable else "* not deployable"
        point: dict[str, Any] = {"x": arm.x.value, "y": arm.y.value, "kind": kind}
        points.append(point)
        x, y = _pixel(point["x"], point["y"])
        if arm.x.low is not None and arm.x.high is not None:
            across.append(point | {"x": arm.x.low, "end": arm.x.high})
            bars.append((arm.x.low * _PLOT, y - 1, arm.x.high * _PLOT, y + 1))
        if arm.y.low is not None and arm.y.high is not None:
            upright.append(point | {"y": arm.y.low, "end": arm.y.high})
            bars.append((x - 1, _pixel(0, arm.y.high)[1], x + 1, _pixel(0, arm.y.low)[1]))
    pixels = [_pixel(point["x"], point["y"]) for point in points]
    boxes = placed(pixels, [arm.label for arm in arms], bars, (0, -_TOP, _PLOT + _RIGHT, _HEIGHT))
    names: dict[Any, list[dict[str, Any]]] = {"left": [], "right": []}
    leaders = []
    for arm, point, (x, y), (left, top, right, _) in zip(arms, points, pixels, boxes, strict=True):
        edge, middle = left if left >= x else right, top + LINE / 2
        anchor = {"x": edge / _PLOT, "y": 1 - middle / _HEIGHT}
        names["left" if left >= x else "right"].append(anchor | {"text": arm.label})
        if abs(middle - y) > LINE:
            leaders.append(anchor | {"x2": point["x"], "y2": point["y"]})
    kinds, styles = ["deployable", "* not deployable"], [_STYLES["world_model"], _STYLES["oracle"]]
    legend, axes = _legend(symbolSize=70), (_x(x_title), _y(y_title))
    colour, shape, _ = _marking("kind:N", kinds, styles, legend)
    layers = [
        of(leaders).mark_rule(color=_MUTED, strokeWidth=0.6).encode(*axes, x2="x2:Q", y2="y2:Q"),
        of(across).mark_rule(strokeWidth=1.4).encode(*axes, colour, x2="end:Q"),
        of(upright).mark_rule(strokeWidth=1.4).encode(*axes, colour, y2="end:Q"),
        of(points).mark_point(filled=True, opacity=1, size=70).encode(*axes, colour, shape),
        *(
            of(rows).mark_text(align=side, color=_INK).encode(*axes, text="text:N")
            for side, rows in names.items()
        ),
    ]
    return framed(layers, _HEIGHT, below=_legend_height(2, 2))


def to_svg(chart: alt.LayerChart) -> str:
    """Nothing is clipped or shaded, so Vega needs no ids, which it would number across charts."""
    svg = vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])
    # Hundredths of a pixel are enough. Only tags are touched, never the text between them.
    return re.sub(r"<[^>]*>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", tag[0]), svg)


def _marking(field: str, names: list[str], styles: list[Style], legend: Any) -> list[Any]:
    """Colour, shape and dash."""
    scales = (alt.Scale(domain=names, range=values) for values in zip(*styles, strict=True))
    return [kind(field, scale=next(scales), legend=legend) for kind in (alt.Color, alt.Shape, alt.StrokeDash)]


def of(rows: Sequence[Mapping[str, Any]]) -> alt.Chart:
    return alt.Chart({"values": rows})


def _x(title: str) -> alt.X:
    return alt.X("x:Q", title=title, scale=_UNIT, axis=alt.Axis(values=_TICKS, format=".2~f"))


def _y(title: str) -> alt.Y:
    return alt.Y("y:Q", title=title, scale=_UNIT, axis=alt.Axis(values=_TICKS, format=".2~f"))


def _pixel(x: float, y: float) -> tuple[float, float]:
    return x * _PLOT, (1 - y) * _HEIGHT


def _diagonal() -> alt.Chart:
    line: alt.Chart = of([{"x": 0, "y": 0}, {"x": 1, "y": 1}]).mark_line(color="#aab1bb", strokeWidth=1)
    return line.encode(x="x:Q", y="y:Q")


def _legend(**options: Any) -> alt.Legend:
    return alt.Legend(orient="bottom", title=None, offset=8, columnPadding=14, **options)


def _legend_height(entries: int, columns: int, row: int = 17) -> int:
    return 8 + row * ceil(entries / columns)


def framed(
    layers: Sequence[alt.Chart], height: float, *, left: int = _LEFT, below: int, width: int = _WIDTH
) -> alt.LayerChart:
    """Margins are fixed, so that all charts are equally wide whatever fonts the machine has."""
    axis = {"labelFontSize": 11, "labelColor": _MUTED, "labelFlush": False, "gridColor": _GRID}
    axis |= {"titleFontSize": 12, "titleFontWeight": "normal", "titleColor": _INK, "titlePadding": 6}
    return alt.LayerChart(
        layer=list(layers),
        width=width - left - _RIGHT,
        height=round(height),
        padding={"left": left, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM + below},
        autosize="none",
        config={
            "font": _FONT,
            "aria": False,  # the caption and the table of figures say it better than a label on every mark
            "view": {"stroke": None},
            "axis": axis | {"domain": False, "tickColor": _GRID},
            "legend": {"labelFontSize": 12, "labelColor": _INK, "rowPadding": 4},
            "text": {"fontSize": 12},
        },
    )

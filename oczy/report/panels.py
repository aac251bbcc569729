"""What the page plots: each chart with its caption and its figures, or the reason why it is missing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from altair import LayerChart
from duckdb import DuckDBPyConnection

from oczy.core.display import counted, shortened
from oczy.report import charts, curves
from oczy.report.charts import ArmPoint, Row
from oczy.report.figures import Estimate, Figures
from oczy.report.wording import figure, number, size

MOST_SLICES = 24
_MOST_SERIES = 4
_CRITICS = ("hidden", "text", "logprob", "context")  # those that the predictive claim compares
_ARMS = ("reader", "world_model", "oracle", "always", "text", "lexical")  # in order of interest
_SLICES = {"lesson_set": "lesson set", "category": "category", "variant": "recalled note"}
_VARIANTS = {"note": "with a note", "no_note": "without a note"}
_STAR = " A star marks an arm that reads the outcome and is not deployable."
_Measure = tuple[str, str | None, str, str, float | None]  # metric, condition, name, axis, rule
_ACCURACY: _Measure = ("accuracy", "stripped", "Accuracy", "Probes passed", None)
_AUC: _Measure = ("accept_pred_auc", None, "AUC", "Answer-time AUC", 0.5)


@dataclass(frozen=True)
class Panel:
    key: str
    title: str
    caption: str
    size: str
    chart: LayerChart | None
    missing: list[str]  # what is not drawn, and why; may hold users' text
    columns: Sequence[str] = ()
    rows: Sequence[Row] = ()


def prediction_panels(connection: DuckDBPyConnection, figures: Figures, baselines: str) -> list[Panel]:
    critics = sorted(figures.ranked("accept_pred_auc"), key=lambda name: name != "hidden")
    aucs = {name: figures.of("accept_pred_auc", name) for name in critics}
    roc = _roc(
        "roc",
        "ROC at answer time",
        "The nearer a curve comes to the top left, the better that critic picks out the answers that will be "
        "corrected. The diagonal is chance, and the legend gives each area (AUC).",
        partial(curves.answer_roc, connection),
        aucs,
        figures.unit,
    )
    error = figures.of("calibration_error", "hidden")
    bins = [] if error.value is None else curves.calibration(connection, "hidden")
    calibration = Panel(
        "calibration",
        "Calibration of `hidden`",
        f"{figures.unit.title()}s fall into ten bins by predicted probability; on the diagonal, "
        f"a prediction of 0.8 comes true eight times in ten. "
        f"The mean distance from it is {figure(error)}.",
        size(error, figures.unit),
        charts.calibration_chart(bins, figures.unit) if bins else None,
        _missing([("hidden", error)]),
        ("calibration error", "Brier score"),
        [Row(name, [figures.of(m, name) for m in ("calibration_error", "brier_score")]) for name in critics],
    )
    leads = interval_panel(
        "leads",
        "Lead of `hidden` over each baseline",
        f"The claim needs the whole interval to the right of the dashed line for {baselines}.",
        [Row(name, [figures.of("critic_auc_delta", name)]) for name in critics if name != "hidden"],
        {"hidden": "lead in AUC"},
        "AUC of hidden minus the baseline's",
        size(figures.of("accept_pred_auc", "hidden"), figures.unit),
        signed=True,
        rule=0,
    )
    return [roc, calibration, leads]


def uptake_panels(figures: Figures) -> list[Panel]:
    arms = figures.ranked("uptake", "stripped")
    probes = size(figures.of("uptake", "oracle", "stripped"), "probe")
    conditions = {"stripped": "stripped", "marked": "marked"}
    uptake = interval_panel(
        "uptake",
        "Uptake by arm",
        "How often a correction carries over to a request in new words, with the keywords stripped from the "
        "replies or left in." + _STAR,
        [Row(figures.label(arm), [figures.of("uptake", arm, each) for each in conditions]) for arm in arms],
        conditions,
        "Transfer probes passed",
        probes,
    )
    return [uptake, _tradeoff(figures, arms, probes)]


def reply_roc_panel(connection: DuckDBPyConnection, figures: Figures, turns: str) -> Panel:
    """Signals that read the outcome, or are constant, say nothing about reading a reply."""
    left_out = figures.reads_outcome | {"never", "always"}
    readers = sorted(figures.ranked("reply_auc", "stripped"), key=lambda name: name != "world_model")
    aucs = {arm: figures.of("reply_auc", arm, "stripped") for arm in readers if arm not in left_out}
    return _roc(
        "reply-roc",
        "ROC on stripped replies",
        "How well each deployable signal tells corrections from other replies once the keywords are gone. "
        f"All score the same turns, those {turns}.",
        partial(curves.reply_roc, connection),
        aucs,
        "turn",
    )


def false_plasticity_panel(figures: Figures) -> Panel:
    metric = "false_plasticity_rate"
    return interval_panel(
        "false-plasticity",
        "False plasticity by signal",
        "The share of accepted turns that each signal would learn from; further left is better." + _STAR,
        [
            Row(figures.label(arm), [figures.of(metric, arm, "marked")])
            for arm in figures.ranked(metric, "marked")
        ],
        {"marked": "false plasticity"},
        "Accepted turns learned from",
        size(figures.of(metric, "oracle", "marked"), "accepted turn"),
    )


def accuracy_panels(figures: Figures) -> list[Panel]:
    replayed = figures.ranked("accuracy", "stripped")
    arms = list(dict.fromkeys([*(arm for arm in _ARMS if arm in replayed), *replayed]))[:_MOST_SERIES]
    series = {arm: figures.label(arm) for arm in arms}
    caption = "The share of probes passed on stripped replies; further right is better." + _STAR
    return [_sliced(figures, _ACCURACY, by, series, caption) for by in ("lesson_set", "category")]


def auc_panels(figures: Figures) -> list[Panel]:
    series = {name: name for name in _CRITICS}
    plain = "Answer-time AUC within each slice. The dashed line is chance."
    captions = {
        "lesson_set": plain,
        "category": plain,
        "variant": "A hidden state shows whether a note was recalled, which alone may predict a correction. "
        "A lead within one row cannot come from that.",
    }
    return [_sliced(figures, _AUC, by, series, caption) for by, caption in captions.items()]


def _roc(
    key: str,
    title: str,
    caption: str,
    curve: Callable[[str], list[curves.Point]],
    aucs: Mapping[str, Estimate],
    noun: str,
) -> Panel:
    points = {name: curve(name) for name, auc in aucs.items() if auc.value is not None}
    labels = {name: f"{name} {number(auc.value)}" for name, auc in aucs.items() if auc.value is not None}
    return Panel(
        key,
        title,
        caption,
        size(next(iter(aucs.values()), Estimate()), noun),
        charts.roc_chart(points, labels) if points else None,
        _missing(aucs.items()) if aucs else ["No signal of this kind was run."],
        ("AUC",),
        [Row(name, [auc]) for name, auc in aucs.items()],
    )


def _tradeoff(figures: Figures, names: Sequence[str], probes: str) -> Panel:
    arms = [
        ArmPoint(
            figures.label(name),
            name not in figures.reads_outcome,
            figures.of("false_plasticity_rate", name, "marked"),
            figures.of("uptake", name, "stripped"),
        )
        for name in names
    ]
    drawn = [arm for arm in arms if arm.x.value is not None and arm.y.value is not None]
    titles = ("False plasticity, marked replies", "Uptake, stripped replies")
    return Panel(
        "tradeoff",
        "Uptake against false plasticity",
        "The top left is best: corrections are taken up, and little is learned from turns that were "
        "accepted. Bars are intervals, and a starred arm reads the outcome.",
        f"{probes}; {size(figures.of('false_plasticity_rate', 'oracle', 'marked'), 'accepted turn')}",
        charts.tradeoff_chart(drawn, *titles) if drawn else None,
        _missing((arm.label, arm.x if arm.x.value is None else arm.y) for arm in arms),
        ("false plasticity", "uptake"),
        [Row(arm.label, [arm.x, arm.y]) for arm in arms],
    )


def _sliced(figures: Figures, measure: _Measure, by: str, series: Mapping[str, str], caption: str) -> Panel:
    metric, condition, name, axis, rule = measure
    values, rows, total = figures.slice_values(metric, by), [], 0
    for value in values[:MOST_SLICES]:
        estimates = [figures.within(metric, subject, condition, by, value) for subject in series]
        n = max(estimate.n for estimate in estimates)
        rows.append(Row(_VARIANTS[value] if by == "variant" else value, estimates, f"n = {n:,}"))
        total += n
    key, title = f"{name.lower()}-by-{by}", f"{name} by {_SLICES[by]}"
    if not rows:
        return Panel(key, title, caption, "", None, [f"No probe in the split has a {_SLICES[by]}."])
    panel = interval_panel(
        key, title, caption, rows, series, axis, f"n = {counted(total, 'probe')}", rule=rule
    )
    if len(values) > len(rows):
        panel.missing.append(f"These are the first {len(rows)} of {len(values)}; metric_slices has them all.")
    return panel


def interval_panel(
    key: str,
    title: str,
    caption: str,
    rows: Sequence[Row],
    series: Mapping[str, str],
    axis: str,
    n: str,
    *,
    signed: bool = False,
    rule: float | None = None,
) -> Panel:
    cells: list[tuple[str, Estimate]] = []
    for row in rows:
        name = shortened(row.name, 60, "…")
        if len({(each.value is None, each.reason) for each in row.estimates}) == 1:
            cells.append((name, row.estimates[0]))
        else:
            cells += zip((f"{label} in {name}" for label in series.values()), row.estimates, strict=True)
    drawn = any(estimate.value is not None for _, estimate in cells)
    chart = charts.interval_chart(rows, series, axis, signed=signed, rule=rule) if drawn else None
    return Panel(key, title, caption, n, chart, _missing(cells), list(series.values()), rows)


def _missing(cells: Iterable[tuple[str, Estimate]]) -> list[str]:
    """One sentence for each reason why a value or an interval is NULL."""
    found, total = dict[tuple[str, str], list[str]](), 0
    for name, estimate in cells:
        total += 1
        if estimate.reason:
            lack = "No value" if estimate.value is None else "No interval"
            found.setdefault((lack, estimate.reason), []).append(f"“{name}”")
    return [
        f"{lack}{'' if len(names) == total else ' for ' + ', '.join(names)}: {reason}."
        for (lack, reason), names in found.items()
    ]

"""What `oczy run` prints when it ends: the verdicts, the figures behind them, and where things are."""

from pathlib import Path
from typing import Any

from oczy.agent.modulators import MODULATORS, ReadsOutcome
from oczy.results.benches import BYTES, LAYOUTS
from oczy.results.database import connect, scan
from oczy.results.formats import print_table
from oczy.results.measure import measured
from oczy.results.pages import write_report
from oczy.results.views import Result
from oczy.settings import Settings
from oczy.store.runs import Run
from oczy.store.schemas import METRICS, TRACES, VERDICTS, Table

Row = dict[str, Any]
_HEADLINES = {
    "predictive_claim": "Predictive claim (the hidden state foresees a correction better than the text)",
    "behavioural_claim": "Behavioural claim (the critic takes up corrections that carry no keyword)",
    "leak_check": "Leak check",
}
_UPTAKE = (("uptake", "stripped"), ("marker_free_uptake_gap", "stripped"), ("uptake_gap_vs_text", "stripped"))
_SIGNALS = (("false_plasticity_rate", "marked"), ("modulator_outcome_corr", "marked"), ("accuracy", "marked"))
_SCORE_METRICS = {
    "score_auc": "AUC",
    "score_precision": "precision",
    "score_recall": "recall",
    "score_recall_at_5": "recall at 5% false alarms",
}
_LOG_SIGNALS = (*_SIGNALS[:2], ("reply_auc", "stripped"))
_AUCS = (("accept_pred_auc", None), ("critic_auc_delta", None))


def print_summary(run: Run, home: Path) -> None:
    stages = [(each.stage, each.status, f"{each.seconds:.1f}", each.model_calls) for each in run.stages]
    print_table(("stage", "status", "seconds", "model calls"), stages)
    for each in run.stages:
        if each.identical is not None:
            outcome = "is identical to" if each.identical else "differs from, and is stored beside,"
            print(f"The rebuilt output of {each.stage} {outcome} the earlier one.")
    if run.record("metrics"):
        metrics = stored_metrics(run, home)
        if run.benches:
            _print_benches(metrics, run)
        elif not run.borrowed:
            _print_figures(metrics, stored_metrics(run, home, VERDICTS), run)
        if run.dataset:
            print()
            print_score_metrics(metrics)
    elif run.folder(home, "critic"):
        artifacts = {record.stage: home / record.artifact for record in run.stages}
        settings, tables = Settings.model_validate(run.settings), (METRICS.name, VERDICTS.name)
        with measured(artifacts, settings, only=tables, sliced=False) as connection:
            metrics, verdicts = (
                Result.of(connection.execute(f"FROM {t.name}")).records() for t in (METRICS, VERDICTS)
            )
        _print_figures(metrics, [row for row in verdicts if row["metric"] != "behavioural_claim"], run)
    print(f"\nRun:    {run.name}")
    if run.record("report"):
        print(f"Report: {write_report(home, run.id)}")
    if run.unread_turns:
        print(f"Left:   {run.unread_turns} turns, which the next run reads")
    if folder := run.folder(home, TRACES.stage):
        print(f"Traces: {folder / TRACES.file}")


def stored_metrics(run: Run, home: Path, table: Table = METRICS) -> list[Row]:
    with connect() as connection:
        return Result.of(connection.execute(scan(table, run.folder(home, table.stage)))).records()


def print_score_metrics(metrics: list[Row]) -> None:
    """The reply reader beside the keyword list."""
    cells = {(row["metric"], row["subject"], row["condition"]): row for row in metrics}
    before = cells.get(("score_auc", "answer_time", "all"))
    if not (before and before["n"]):
        print("No counted turn has a label, so there is no AUC, precision or recall. See `oczy label`.")
        return
    rows = [
        [
            title,
            subject,
            found["n"],
            *(_figure(cells[metric, subject, condition], None) for metric in _SCORE_METRICS),
        ]
        for condition, title in (("all", "all"), ("marker_free", "marker-free"))
        for subject in ("reader", "keywords")
        if (found := cells.get(("score_auc", subject, condition)))
    ]
    print_table(("replies", "judge", "n", *_SCORE_METRICS.values()), rows)
    print(f"AUC before the reply: {_figure(before, None)} (n={before['n']})")
    for reason in dict.fromkeys(row["reason"] for key, row in cells.items() if key[0] in _SCORE_METRICS):
        if reason:
            print(f"NULL: {reason}")


def _print_benches(metrics: list[Row], run: Run) -> None:
    print(f"\nBenchmarks (split: {run.settings['split']}; 95% intervals over groups)")
    cells = {(row["metric"], row["subject"], row["condition"]): row for row in metrics}
    for name in run.benches:
        layout = LAYOUTS[name]
        own = [row for row in metrics if row["metric"] in layout.metrics]
        print(f"\n{layout.title}\n")
        print_table(
            ("subject", layout.condition, "n", *layout.metrics),
            [
                [subject, condition or "", cells[next(iter(layout.metrics)), subject, condition]["n"]]
                + [_figure(cells.get((metric, subject, condition)), None) for metric in layout.metrics]
                for subject, condition in layout.ordered((row["subject"], row["condition"]) for row in own)
            ],
        )
        for reason in dict.fromkeys(row["reason"] for row in own if row["reason"] and row["metric"] != BYTES):
            print(f"NULL: {reason}")


def _print_figures(metrics: list[Row], verdicts: list[Row], run: Run) -> None:
    source = (
        f"dataset: {run.dataset}" if run.dataset else f"seeds: {', '.join(map(str, run.settings['seeds']))}"
    )
    print(f"\nVerdicts (split: {run.settings['split']}; {source}; 95% intervals over groups)\n")
    for row in verdicts:
        if row["metric"] in _HEADLINES:
            print(f"{_HEADLINES[row['metric']]}: {row['verdict']}\n    {row['reason']}")
    verdict_of = {(row["metric"], row["subject"]): row["verdict"] for row in verdicts}
    _print_grid("critic", _AUCS, metrics, verdict_of)
    if run.dataset:
        _print_grid("modulator", _LOG_SIGNALS, metrics, verdict_of)
        return
    _print_grid("modulator, stripped", _UPTAKE, metrics, verdict_of)
    _print_grid("modulator, marked", _SIGNALS, metrics, verdict_of)


def _print_grid(
    title: str,
    wanted: tuple[tuple[str, str | None], ...],
    metrics: list[Row],
    verdict_of: dict[tuple[str, str], str],
) -> None:
    """One row per subject, best first, and one column per wanted metric."""
    cells = {
        (row["metric"], row["subject"]): row for row in metrics if (row["metric"], row["condition"]) in wanted
    }
    names = [metric for metric, _ in wanted]
    leading = [row for (metric, _), row in cells.items() if metric == names[0]]
    if not leading:
        return
    starred = {name for name, modulator in MODULATORS.items() if isinstance(modulator, ReadsOutcome)}
    subjects = [row["subject"] for row in sorted(leading, key=lambda row: -(row["value"] or 0))]
    rows = [
        [subject + "*" * (subject in starred)]
        + [_figure(cells.get((name, subject)), verdict_of.get((name, subject))) for name in names]
        for subject in subjects
    ]
    sizes = {
        name: max((row["n"] for key, row in cells.items() if key[0] == name), default=0) for name in names
    }
    print()
    print_table([title, *(f"{name} (n={sizes[name]})" for name in names)], rows)
    if starred & set(subjects):
        print("* reads the outcome, so it cannot be deployed")
    for reason in dict.fromkeys(row["reason"] for row in cells.values() if row["reason"]):
        print(f"NULL: {reason}")


def _figure(row: Row | None, verdict: str | None) -> str:
    if row is None:
        return ""
    if row["metric"] == BYTES:
        return f"{row['value']:,.0f}"
    figure = "NULL" if row["value"] is None else f"{row['value']:.2f}"
    if row["value"] is not None:
        figure += " [NULL]" if row["ci_low"] is None else f" [{row['ci_low']:.2f}, {row['ci_high']:.2f}]"
    return f"{figure} {verdict}" if verdict else figure

"""What `oczy run` prints when it ends: the verdicts and the figures behind them, for each kind of run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from oczy.agent.modulators import MODULATORS, ReadsOutcome
from oczy.core.display import counted, one_line, printable
from oczy.report.benches import BYTES, COSTS, GATE, LAYOUTS, BenchLayout
from oczy.report.gate import read_gate
from oczy.report.tables import print_table
from oczy.store.runs import Run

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
_NOTES_SHOWN = 10


class Results(NamedTuple):
    run: Run
    home: Path
    metrics: list[Row]
    verdicts: list[Row]
    whole: bool  # or else the run stopped after its critic, and only that is measured


def print_stages(run: Run) -> None:
    stages = [(each.stage, each.status, f"{each.seconds:.1f}", each.model_calls) for each in run.stages]
    print_table(("stage", "status", "seconds", "model calls"), stages)
    for each in run.stages:
        if each.identical is not None:
            outcome = "is identical to" if each.identical else "differs from, and is stored beside,"
            print(f"The rebuilt output of {each.stage} {outcome} the earlier one.")


def print_curriculum(results: Results) -> None:
    _print_claims(results, f"seeds: {', '.join(map(str, results.run.settings['seeds']))}")
    _print_grid("modulator, stripped", _UPTAKE, results)
    _print_grid("modulator, marked", _SIGNALS, results)


def print_logs(results: Results) -> None:
    _print_claims(results, f"dataset: {results.run.dataset}")
    _print_grid("modulator", _LOG_SIGNALS, results)
    if results.whole:
        print_scores(results)


def print_scores(results: Results) -> None:
    print()
    print_score_metrics(results.metrics)


def print_score_metrics(metrics: list[Row]) -> None:
    """The reply reader beside the keyword list."""
    cells = {(row["metric"], row["subject"], row["condition"]): row for row in metrics}
    before = cells.get(("score_auc", "answer_time", "all"))
    if not any(row["n"] for row in metrics if row["metric"] == "score_auc"):
        print("No counted turn has a label, so there is no AUC, precision or recall. See `oczy label`.")
        return
    rows = [
        [title, subject, found["n"], *(_figure(cells[each, subject, condition]) for each in _SCORE_METRICS)]
        for condition, title in (("all", "all"), ("marker_free", "marker-free"))
        for subject in ("reader", "keywords")
        if (found := cells.get(("score_auc", subject, condition)))
    ]
    print_table(("replies", "judge", "n", *_SCORE_METRICS.values()), rows)
    if before:
        print(f"AUC before the reply: {_figure(before)} (n={before['n']})")
    _print_reasons(row for row in metrics if row["metric"] in _SCORE_METRICS)


def print_benches(results: Results) -> None:
    run, _, metrics, _, whole = results
    if not whole:
        return print_curriculum(results)
    print(f"\nBenchmarks (split: {run.settings['split']}; 95% intervals over groups)")
    for name in run.settings["bench"]["names"]:
        _print_bench(LAYOUTS[name], metrics)


def print_gate(results: Results) -> None:
    _print_bench(GATE, results.metrics)
    gate = read_gate(results.run.whole_folders(results.home, ["gate"])["gate"])
    for took, title in ((True, "Took"), (False, "Did not take")):
        if notes := [each for each in gate.notes if each["took"] == took]:
            print(f"\n{title}: {counted(len(notes), 'note')}")
        for each in notes[:_NOTES_SHOWN]:
            said = one_line(" ".join(filter(None, (each["request"], each["note"] or "(erased)"))), 90)
            print(printable(f"  {each['note_id']:>4}  {said}" + ("" if took else f"  ({each['reason']})")))
        if len(notes) > _NOTES_SHOWN:
            print(f"        and {len(notes) - _NOTES_SHOWN:,} more, which the report lists")
    print(f"\nThe adapter {'passed its gate' if gate.passed else 'failed its gate'}: {gate.reason}.")


def _print_bench(layout: BenchLayout, metrics: list[Row]) -> None:
    cells = {(row["metric"], row["subject"], row["condition"]): row for row in metrics}
    own = [row for row in metrics if row["metric"] in layout.metrics]
    print(f"\n{layout.title}\n")
    print_table(
        ("subject", layout.condition, "n", *layout.metrics),
        [
            [subject, condition or "", cells[next(iter(layout.metrics)), subject, condition]["n"]]
            + [_figure(cells.get((metric, subject, condition))) for metric in layout.metrics]
            for subject, condition in layout.ordered((row["subject"], row["condition"]) for row in own)
        ],
    )
    _print_reasons(row for row in own if row["metric"] != BYTES)


def _print_claims(results: Results, source: str) -> None:
    print(f"\nVerdicts (split: {results.run.settings['split']}; {source}; 95% intervals over groups)\n")
    for row in results.verdicts:
        if row["metric"] in _HEADLINES and (results.whole or row["metric"] != "behavioural_claim"):
            print(f"{_HEADLINES[row['metric']]}: {row['verdict']}\n    {row['reason']}")
    _print_grid("critic", _AUCS, results)


def _print_grid(title: str, wanted: tuple[tuple[str, str | None], ...], results: Results) -> None:
    """One row per subject, best first, and one column per wanted metric."""
    metrics, verdicts = results.metrics, results.verdicts
    verdict_of = {(row["metric"], row["subject"]): row["verdict"] for row in verdicts}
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
    _print_reasons(cells.values())


def _print_reasons(rows: Iterable[Row]) -> None:
    for reason in dict.fromkeys(row["reason"] for row in rows if row["reason"]):
        print(f"NULL: {reason}")


def _figure(row: Row | None, verdict: str | None = None) -> str:
    if row is None:
        return ""
    if row["metric"] in (BYTES, *COSTS) and row["value"] is not None:
        return f"{row['value']:,.0f}"
    figure = "NULL" if row["value"] is None else f"{row['value']:.2f}"
    if row["value"] is not None:
        figure += " [NULL]" if row["ci_low"] is None else f" [{row['ci_low']:.2f}, {row['ci_high']:.2f}]"
    return f"{figure} {verdict}" if verdict else figure

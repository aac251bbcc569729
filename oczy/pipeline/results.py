"""A finished run's figures, and what `oczy run` prints of them."""

from pathlib import Path
from typing import Any

from oczy.consolidation import GGUF_FILE
from oczy.core.settings import Settings
from oczy.metrics.database import Result, fetch, scan
from oczy.metrics.measure import measured
from oczy.pipeline.graph import tables_in
from oczy.pipeline.kinds import kind_of
from oczy.pipeline.pages import write_report
from oczy.pipeline.provenance import provenance_lines
from oczy.report.gate import read_gate
from oczy.report.summary import Results, print_stages
from oczy.store.runs import Run
from oczy.store.schemas import METRICS, TRACES, VERDICTS


def stored_results(run: Run, home: Path) -> Results:
    metrics, verdicts = (
        fetch(scan(each, run.folder(home, "metrics"))).records() for each in (METRICS, VERDICTS)
    )
    return Results(run, home, metrics, verdicts, whole=True)


def adapter_results(run: Run, home: Path) -> dict[str, Any]:
    """Of a consolidation. `passed` is None if it has not come through its gate."""
    if not ((folder := run.folder(home, "gate")) and (adapter := run.folder(home, "adapter"))):
        return {"run_id": run.id, "passed": None, "reason": run.error}
    files = {
        "peft": str(adapter),
        "gguf": str(adapter / GGUF_FILE),
        "report": str(write_report(home, run.id)),
    }
    return {"run_id": run.id} | read_gate(folder)._asdict() | files


def print_summary(run: Run, home: Path) -> None:
    settings = Settings.model_validate(run.settings)
    print_stages(run)
    if run.record("metrics"):
        kind_of(settings).print_results(stored_results(run, home))
    elif run.record("critic"):
        tables = tables_in({each.stage: home / each.artifact for each in run.stages})
        names = ("metrics", "verdicts")
        with measured(tables, settings, only=names, sliced=False) as connection:
            metrics, verdicts = (Result.of(connection.execute(f"FROM {name}")).records() for name in names)
        kind_of(settings).print_results(Results(run, home, metrics, verdicts, whole=False))
    print("", *provenance_lines(run, home), f"Run:    {run.name}", sep="\n")
    if run.record("report"):
        print(f"Report: {write_report(home, run.id)}")
    if folder := run.folder(home, "adapter"):
        print(f"PEFT:   {folder}", f"GGUF:   {folder / GGUF_FILE}", sep="\n")
    if run.unread_turns:
        print(f"Left:   {run.unread_turns} turns, which the next run reads")
    if folder := run.folder(home, "rollout"):
        print(f"Traces: {folder / TRACES.file}")

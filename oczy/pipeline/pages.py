"""A run's own copy of the report. Runs share the stored page, so only the copy can name or withdraw one."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from oczy.core.errors import OczyError
from oczy.core.settings import Settings
from oczy.pipeline.building import build, inputs_from
from oczy.pipeline.graph import Stage
from oczy.pipeline.kinds import kind_of
from oczy.pipeline.provenance import provenance
from oczy.report.stamp import stamp
from oczy.store.files import replacing
from oczy.store.locks import records_lock
from oczy.store.runs import Run, find_run, page_file, require_runs


def write_report(home: Path, name: str | None, out: Path | None = None) -> Path:
    """With no name, of the latest run that has metrics."""
    runs = require_runs(home)
    reportable = (run for run in reversed(runs) if (it := _report_stage(run)) and not _lacking(run, it))
    run = next(reportable, runs[-1]) if name is None else find_run(home, name, runs)
    if not (stage := _report_stage(run)):
        raise OczyError(
            f"run '{run.name}' only scores, and has no report; `oczy sql` shows its scores and metrics"
        )
    if lacking := _lacking(run, stage):
        raise OczyError(
            f"run '{run.name}' has no {lacking} to report; `oczy run --from {run.id}` goes on to them"
        )
    facts = {"Model": run.model, "Started": f"{run.created_at:%Y-%m-%d %H:%M} UTC"}
    facts |= {"Kernels": run.kernels} if run.kernels else {}
    page = stamp(
        _shared_page(home, run, stage),
        name=run.name,
        facts=facts | _logs_facts(run) | provenance(run, home) | {"Id": run.id} | _withdrawn_twins(run, runs),
        invalidated=run.invalidated_why,
    )
    if out is not None:
        out.write_text(page, encoding="utf-8")
        return out
    with records_lock(home), replacing(page_file(home, run)) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return page_file(home, run)


def _report_stage(run: Run) -> Stage | None:
    stages = kind_of(Settings.model_validate(run.settings)).stages
    return next((each for each in stages if each.name == "report"), None)


def _lacking(run: Run, report: Stage) -> str | None:
    return next((name for name in reversed(report.inputs) if not run.record(name)), None)


def _shared_page(home: Path, run: Run, stage: Stage) -> str:
    """The stored one or, if the run has none, one that is drawn now."""
    with TemporaryDirectory() as scratch:
        if not (folder := run.whole_folders(home, ["report"]).get("report")):
            inputs, folder = inputs_from(run.whole_folders(home, stage.inputs)), Path(scratch)
            build(stage, Settings.model_validate(run.settings), inputs, folder)
        return (folder / "report.html").read_text(encoding="utf-8")


def _logs_facts(run: Run) -> dict[str, str]:
    facts = {"Dataset": run.dataset, "Not read yet": run.unread_turns and f"{run.unread_turns:,} turns"}
    return {name: value for name, value in facts.items() if value}


def _withdrawn_twins(run: Run, runs: Sequence[Run]) -> dict[str, str]:
    twins = [
        f"{other.id} ({other.invalidated_why})"
        for other in runs
        if other.invalidations and other.same_result(run)
    ]
    return {"Same result as the withdrawn run": ", ".join(twins)} if twins else {}

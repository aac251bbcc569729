"""A run's own copy of the report. Runs share the stored page, so only the copy can name or withdraw one."""

from collections.abc import Sequence
from pathlib import Path

from oczy.errors import OczyError
from oczy.graph import stages_through
from oczy.report.stamp import stamp
from oczy.settings import Settings
from oczy.store.files import replacing
from oczy.store.locks import records_lock
from oczy.store.runs import Run, find_run, require_runs


def page_file(home: Path, run: Run) -> Path:
    return home / "reports" / f"{run.id}.html"


def write_report(home: Path, name: str | None, out: Path | None = None) -> Path:
    """With no name, of the latest run that has metrics."""
    runs = require_runs(home)
    measured = [run for run in runs if run.record("metrics") and not run.borrowed]
    run = (measured or runs)[-1] if name is None else find_run(home, name, runs)
    if run.settings.get("logs", {}).get("critic"):
        raise OczyError(
            f"run '{run.name}' only scores, and has no report; `oczy sql` shows its scores and metrics"
        )
    if not run.record("metrics"):
        raise OczyError(
            f"run '{run.name}' has no metrics to report; `oczy run --from {run.id}` goes on to them"
        )
    facts = {"Model": run.settings["model"]["source"], "Started": f"{run.created_at:%Y-%m-%d %H:%M} UTC"}
    page = stamp(
        _stored_page(home, run),
        name=run.name,
        facts=facts | _logs_facts(run) | {"Id": run.id} | _withdrawn_twins(run, runs),
        invalidated=run.invalidated_why,
    )
    if out is not None:
        out.write_text(page, encoding="utf-8")
        return out
    with records_lock(home), replacing(page_file(home, run)) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return page_file(home, run)


def _stored_page(home: Path, run: Run) -> str:
    if run.record("report"):
        return (run.whole_folders(home, ["report"])["report"] / "report.html").read_text(encoding="utf-8")
    from oczy.report import bench_page, page

    settings = Settings.model_validate(run.settings)
    render = bench_page.render if settings.bench.names else page.render
    return render(run.whole_folders(home, stages_through("report", settings)[-1].inputs), settings)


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

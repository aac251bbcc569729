"""Withdraws a run's result. Nothing is deleted: the record, the views and the report are marked."""

from datetime import UTC, datetime
from pathlib import Path

from oczy.core.errors import OczyError
from oczy.metrics.catalog import publish
from oczy.pipeline.graph import VIEWS
from oczy.pipeline.pages import write_report
from oczy.store.files import DamagedError
from oczy.store.locks import records_lock
from oczy.store.runs import Invalidation, Run, find_run, list_runs, page_file, save_run


def invalidate(home: Path, name: str, why: str) -> tuple[Run, list[Run]]:
    """Returns the run, and those that still stand with the same result or with scores from its critic."""
    if not (why.strip() and "".join(why.split()).isprintable()):
        raise OczyError(f"--why: {why!r} is blank or holds control characters")
    run_id = find_run(home, name).id
    with records_lock(home):
        runs = list_runs(home, on_damage=lambda error: None)
        run = find_run(home, run_id, runs)
        if run.status == "running":
            raise OczyError(f"run '{name}' is still running; stop it or let it end first")
        run.invalidations.append(Invalidation(at=datetime.now(UTC), why=why.strip()))
        save_run(home, run)
    publish(home, VIEWS)
    twins = [other for other in runs if other.same_result(run)]
    for each in (run, *twins):
        if page_file(home, each).exists():
            try:
                write_report(home, each.id)
            except DamagedError:  # no page is better than an unmarked one
                page_file(home, each).unlink()
    critic = run.folder(home, "critic")
    borrowers = [other for other in runs if other.borrowed and home / other.borrowed.artifact == critic]
    return run, [other for other in twins + borrowers if not other.invalidations]

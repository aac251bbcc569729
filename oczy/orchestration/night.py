"""A night: import what was dropped into the watched folder, scan or score the dataset, and consolidate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oczy.agent.memories import Owner, whose
from oczy.core.errors import GateFailed, NoNotes, NoReplies, Paused
from oczy.core.progress import notice, watched_by
from oczy.datasets.dataset import dataset_names, open_dataset
from oczy.ingest.importing import import_watched
from oczy.orchestration.tasks import RETRY_SECONDS, as_task, run_stages
from oczy.orchestration.timetable import adapter_name, watched_folder
from oczy.orchestration.ui import ServerWatcher
from oczy.pipeline.configure import Request, configure, consolidating
from oczy.pipeline.pages import write_report
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import default_home

_LABELS_TO_TRAIN = 50  # of each outcome; until then, the curriculum's critic gives the scores


def run_night(request: Request, watch: str | None) -> dict[str, Any]:
    home = default_home()
    settings = configure(request, home)
    logs = settings.logs
    name, folder = logs.dataset, watched_folder(home, logs.dataset, watch)
    if name is None or folder is None:
        return run_stages(request, scheduled=True)
    with watched_by(ServerWatcher(prints=True)):
        as_task("import", lambda: notice(import_watched(home, name, folder).summary()), RETRY_SECONDS)
        if name not in dataset_names(home):
            notice(f"Nothing to score: no log has come into {folder} yet")
            return {"run": None, "stages": []}
        if settings.scan.enabled:
            return _scan(request)
    with open_dataset(home, name) as dataset:
        counts, judged = dataset.counts(), Counter(it.outcome for it in dataset.verdicts() if not it.persons)
    fewest = min(counts.corrected + judged["corrected"], counts.accepted + judged["accepted"])
    if logs.critic is None and fewest < _LABELS_TO_TRAIN:
        given = request.overrides or ()
        lessons = replace(
            request,
            stage="critic",
            name=f"{request.name}-critic",
            overrides=(*given, "logs.dataset=null"),
            logs=None,
            max_hours=None,
        )
        trained = run_stages(lessons, scheduled=True)["run"]
        # A limit was for the lessons: every logged turn gets its score.
        request = replace(request, critic_run=trained, overrides=(*given, "limit=null"))
    return run_stages(request, scheduled=True)


def consolidate_night(request: Request, memory: str, owners: Sequence[Owner]) -> list[dict[str, Any]]:
    """A memory with no notes, a failed gate and the deadline each leave the last good adapter in place."""
    results = []
    for owner in owners:
        own = replace(consolidating(request, memory, owner), name=adapter_name(request.name))
        try:
            _ = Pipeline(own, default_home()).sources.notes  # so that an empty memory leaves no failed run
            results.append({"user": owner, "passed": True} | run_stages(own, scheduled=True))
        except (NoNotes, GateFailed, Paused) as error:
            with watched_by(ServerWatcher(prints=True)):
                notice(f"No new adapter for {whose(owner)}: {error}")
            passed = False if isinstance(error, GateFailed) else None
            results.append({"user": owner, "passed": passed, "reason": str(error)})
    return results


def _scan(request: Request) -> dict[str, Any]:
    try:
        result = run_stages(request, scheduled=True)
    except NoReplies as error:
        notice(f"Nothing to scan yet: {error}")
        return {"run": None, "stages": []}
    page = write_report(default_home(), result["run"])
    notice(f"Report: {page}")
    return result | {"report": str(page)}

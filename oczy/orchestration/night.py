"""A night on logs: import what was dropped into the watched folder, then score the dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from oczy.configure import Request, configure
from oczy.logs.dataset import dataset_names, open_dataset
from oczy.logs.importing import import_watched
from oczy.orchestration.tasks import RETRY_SECONDS, as_task, run_stages
from oczy.orchestration.ui import ServerWatcher
from oczy.progress import notice, watched_by
from oczy.store.runs import default_home
from oczy.timetable import watched_folder

_LABELS_TO_TRAIN = 50  # of each outcome; until then, the curriculum's critic gives the scores


def run_night(request: Request, watch: str | None) -> dict[str, Any]:
    home = default_home()
    logs = configure(request, home).logs
    folder = watched_folder(home, logs.dataset, watch)
    if logs.dataset is None or folder is None:
        return run_stages(request, scheduled=True)
    with watched_by(ServerWatcher(prints=True)):
        _import(home, logs.dataset, folder)
        if logs.dataset not in dataset_names(home):
            notice(f"Nothing to score: no log has come into {folder} yet")
            return {"run": None, "stages": []}
    with open_dataset(home, logs.dataset) as dataset:
        counts = dataset.counts()
    if logs.critic is None and min(counts.corrected, counts.accepted) < _LABELS_TO_TRAIN:
        lessons = replace(
            request,
            stage="critic",
            name=f"{request.name}-critic",
            overrides=(*request.overrides, "logs.dataset=null"),
            logs=None,
            max_hours=None,
        )
        trained = run_stages(lessons, scheduled=True)["run"]
        # A limit was for the lessons: every logged turn gets its score.
        request = replace(request, critic_run=trained, overrides=(*request.overrides, "limit=null"))
    return run_stages(request, scheduled=True)


def _import(home: Path, dataset: str, folder: Path) -> None:
    as_task("import", lambda: notice(import_watched(home, dataset, folder).summary()), RETRY_SECONDS)

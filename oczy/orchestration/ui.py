"""What Prefect's UI shows of a run: its notices, the progress of long stages, and the verdicts."""

import time
from typing import cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, create_table_artifact, update_progress_artifact

from oczy.core.progress import notice
from oczy.pipeline.results import stored_results
from oczy.pipeline.runner import Pipeline

_UPDATE_SECONDS = 3


class ServerWatcher:
    def __init__(self, *, prints: bool) -> None:
        self.prints = prints
        self._bars: dict[str, UUID] = {}
        self._next_update = 0.0
        self._finished: set[str] = set()

    def notice(self, message: str) -> None:
        get_run_logger().info("%s", message)

    def progress(self, title: str, done: float, total: int, unit: str) -> None:
        ends = done >= total and title not in self._finished
        if title in self._bars and not ends and time.monotonic() < self._next_update:
            return
        percent, text = 100 * done / total if total else 100, f"{title}: {done:.0f} of {total} {unit}"
        pause = _UPDATE_SECONDS
        try:
            if title in self._bars:
                update_progress_artifact(self._bars[title], round(percent, 1), text)
            else:
                self._bars[title] = cast(UUID, create_progress_artifact(round(percent, 1), description=text))
        except HTTPError as error:  # a server that is restarting must not stop the model
            notice(f"The Prefect server took no progress report ({error})")
            pause *= 100
        if ends:
            self._finished.add(title)
        self._next_update = time.monotonic() + pause


def show_verdicts(pipeline: Pipeline) -> None:
    run = pipeline.run
    get_run_logger().info("Recorded as run %s, named %s", run.id, run.name)
    if not (run.record("metrics") and pipeline.kind.tests_claims):
        return
    rows = [
        {name: row[name] for name in ("metric", "subject", "verdict")}
        | {
            "value": "" if row["value"] is None else f"{row['value']:.2f}",
            "95% interval": "" if row["ci_low"] is None else f"{row['ci_low']:.2f} to {row['ci_high']:.2f}",
            "n": row["n"] or "",
            "reason": row["reason"],
        }
        for row in stored_results(run, pipeline.home).verdicts
    ]
    create_table_artifact(rows, key="oczy-verdicts", description=f"Verdicts of run {run.id}")

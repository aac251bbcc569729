"""The pipeline as a schedule runs it."""

from typing import Any

from oczy.orchestration.night import consolidate_night, run_night
from oczy.orchestration.tasks import flow
from oczy.orchestration.timetable import nightly_owners
from oczy.pipeline.configure import Request, scanning


@flow(name="oczy-nightly", persist_result=False)
def nightly(
    model: str | None = None,
    curriculum: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
    name: str = "nightly",
    from_run: str | None = None,
    limit: int | None = None,
    logs: str | None = None,
    watch: str | None = None,
    max_hours: float | None = None,
    critic_run: str | None = None,
    scan: bool = False,
    by: list[str] | None = None,
    consolidate: bool = False,
    users: list[str] | None = None,
    shared: bool = False,
    dataset: str = "served",
) -> dict[str, Any]:
    """Builds whatever has changed since the last night. `oczy gc --keep-last N` expires these runs.

    With `logs`, it imports the new files of the folder `watch` into that dataset, and scores the dataset.
    With `scan` or `by` too, it does what `oczy scan` does.
    With `consolidate`, it then does what `oczy consolidate` does for each of `users` and, with `shared`,
    for the shared memory. With neither `logs` nor `curriculum`, that is all that it does.
    """
    chosen = (model, curriculum, config, overrides, name, from_run, limit)
    request = Request(None, *chosen, logs=logs, max_hours=max_hours, critic_run=critic_run)
    owners = nightly_owners(consolidate, users, shared)
    result: dict[str, Any] = {"run": None, "stages": []}
    if logs or curriculum or not owners:
        result = run_night(scanning(request, by) if scan or by else request, watch)
    return result | ({"adapters": consolidate_night(request, dataset, owners)} if owners else {})

"""The pipeline as a schedule runs it."""

from typing import Any

from oczy.orchestration.night import run_night
from oczy.orchestration.tasks import flow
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
) -> dict[str, Any]:
    """Builds whatever has changed since the last night. `oczy gc --keep-last N` expires these runs.

    With `logs`, it imports the new files of the folder `watch` into that dataset, and scores the dataset.
    With `scan` or `by` too, it does what `oczy scan` does.
    """
    chosen = (model, curriculum, config, overrides, name, from_run, limit)
    request = Request(None, *chosen, logs=logs, max_hours=max_hours, critic_run=critic_run)
    return run_night(scanning(request, by) if scan or by else request, watch)

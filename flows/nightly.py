"""The pipeline as a schedule runs it."""

from typing import Any

from oczy.configure import Request
from oczy.orchestration.tasks import flow, run_stages


@flow(name="oczy-nightly", persist_result=False)
def nightly(
    model: str | None = None,
    curriculum: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
    name: str = "nightly",
    from_run: str | None = None,
    limit: int | None = None,
) -> dict[str, Any]:
    """Builds whatever has changed since the last night. `oczy gc --keep-last N` expires these runs."""
    request = Request(None, model, curriculum, config, tuple(overrides or ()), name, from_run, limit)
    return run_stages(request, scheduled=True)

"""The pipeline as a Prefect flow. Its parameters are the flags of `oczy run`."""

from typing import Any

from oczy.orchestration.tasks import flow, run_stages
from oczy.pipeline.configure import Request


@flow(name="oczy", persist_result=False)
def pipeline(
    stage: str | None = None,
    model: str | None = None,
    curriculum: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
    name: str | None = None,
    from_run: str | None = None,
    limit: int | None = None,
    force: bool = False,
    logs: str | None = None,
    max_hours: float | None = None,
    critic_run: str | None = None,
) -> dict[str, Any]:
    """From curriculum to report, or as far as `stage`. Each override reads NAME=VALUE."""
    return run_stages(Request(**locals()))

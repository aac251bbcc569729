"""Each stage as a flow of its own."""

from collections.abc import Callable
from typing import Any

from oczy.configure import Request
from oczy.orchestration.tasks import flow, run_stages


def _flow_of(stage: str) -> Callable[..., dict[str, Any]]:
    @flow(
        name=f"oczy-{stage}",
        description=f"`oczy run {stage}`: finds or builds the stage's inputs, and stops after it.",
        persist_result=False,
    )
    def through_stage(
        model: str | None = None,
        curriculum: str | None = None,
        config: str | None = None,
        overrides: list[str] | None = None,
        name: str | None = None,
        from_run: str | None = None,
        limit: int | None = None,
        force: bool = False,
    ) -> dict[str, Any]:
        return run_stages(
            Request(stage, model, curriculum, config, tuple(overrides or ()), name, from_run, limit, force)
        )

    return through_stage


curriculum = _flow_of("curriculum")
rollout = _flow_of("rollout")
strip = _flow_of("strip")
critic = _flow_of("critic")
replay = _flow_of("replay")
metrics = _flow_of("metrics")
report = _flow_of("report")

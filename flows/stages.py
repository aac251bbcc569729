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
        logs: str | None = None,
        max_hours: float | None = None,
        critic_run: str | None = None,
    ) -> dict[str, Any]:
        chosen = (model, curriculum, config, tuple(overrides or ()), name, from_run, limit)
        return run_stages(Request(stage, *chosen, force, logs, max_hours, critic_run))

    return through_stage


curriculum = _flow_of("curriculum")
rollout = _flow_of("rollout")
encode = _flow_of("encode")
strip = _flow_of("strip")
critic = _flow_of("critic")
score = _flow_of("score")
replay = _flow_of("replay")
metrics = _flow_of("metrics")
report = _flow_of("report")

"""Each stage as a flow of its own, under the stage's name. It has the pipeline's other parameters."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

from oczy.orchestration.tasks import flow
from oczy.pipeline.graph import NAMES

from .pipeline import pipeline


def _flow_of(stage: str) -> Callable[..., dict[str, Any]]:
    def through_stage(*arguments: Any, **named: Any) -> dict[str, Any]:
        return pipeline.fn(stage, *arguments, **named)

    through_stage.__signature__ = signature(partial(pipeline.fn, stage))  # type: ignore[attr-defined]
    through_stage.__annotations__ = pipeline.fn.__annotations__
    description = f"`oczy run {stage}`: finds or builds the stage's inputs, and stops after it."
    return flow(name=f"oczy-{stage}", description=description, persist_result=False)(through_stage)


globals().update({name: _flow_of(name) for name in NAMES})

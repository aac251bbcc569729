"""The body of every flow: a task that checks the inputs, then one task for each stage."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from contextvars import ContextVar
from functools import partial
from typing import Any

from prefect import Task, flow, runtime
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.states import Completed

from oczy.core.errors import TransientError
from oczy.core.extras import require_extra
from oczy.core.progress import bound, watched_by
from oczy.model.seams import Remote
from oczy.orchestration.ui import ServerWatcher, show_verdicts
from oczy.pipeline.configure import Request
from oczy.pipeline.graph import Stage
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import default_home

__all__ = ["RETRY_SECONDS", "as_task", "flow", "prepared", "run_stages"]

RETRY_SECONDS = [10.0, 60.0, 300.0]
# The command line has read and checked its inputs by the time that the flow starts; the flow takes them over.
prepared: ContextVar[Pipeline | None] = ContextVar("prepared", default=None)
# Prefect pickles a task, with its parameters, to send its subtasks to Dask. So the work is passed around it.
_work: ContextVar[Callable[[], object]] = ContextVar("work")


def run_stages(request: Request, *, scheduled: bool = False) -> dict[str, Any]:
    interactive = prepared.get()  # someone is waiting, and would rather see a fault than sit through retries
    scheduled = scheduled or "auto-scheduled" in runtime.flow_run.tags
    pipeline = interactive or Pipeline(request, default_home(), scheduled=scheduled)
    retry_seconds = [] if interactive else RETRY_SECONDS
    with watched_by(ServerWatcher(prints=not interactive)), pipeline.recording(), ExitStack() as stack:
        if not interactive:
            as_task("inputs", pipeline.check_inputs, retry_seconds)
        remote = _cluster(pipeline, stack)

        for stage in pipeline.stages:
            as_task(stage.name, partial(_resolve, pipeline, stage, remote), retry_seconds)
    show_verdicts(pipeline)
    return pipeline.run.report()


def as_task(name: str, work: Callable[[], object], retry_seconds: list[float]) -> None:
    task = Task(
        _do_work,
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retry_seconds),
        retry_delay_seconds=retry_seconds or 0,
        retry_condition_fn=_may_pass,
    )
    with bound(_work, work):
        task()  # called, not submitted: in the main thread, Ctrl-C reaches it


def _resolve(pipeline: Pipeline, stage: Stage, remote: Remote | None) -> State[Any] | None:
    return Completed(name="Cached") if pipeline.resolve(stage, remote).status == "cached" else None


def _do_work() -> object:
    return _work.get()()


def _may_pass(task: object, task_run: object, state: State[Any]) -> bool:
    """Bad input and bugs fail at once."""
    return isinstance(state.data, TransientError | OSError | MemoryError)


def _cluster(pipeline: Pipeline, stack: ExitStack) -> Remote | None:
    settings = pipeline.settings.dask
    if not (settings.workers or settings.address):
        return None
    require_extra("dask", "dask.workers" if settings.workers else "dask.address")
    from oczy.orchestration.cluster import Cluster

    return stack.enter_context(closing(Cluster(pipeline))).compute

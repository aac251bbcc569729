"""Steps that an upstream's answer does without, if they fail or are late. A late one still goes on."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from oczy.core.progress import notice
from oczy.serving.connection import detached
from oczy.serving.errors import described

T = TypeVar("T")


class OptionalSteps:
    def __init__(self, patience: float) -> None:
        self._patience, self.failed = patience, list[str]()

    async def run(self, name: str, work: Coroutine[Any, Any, T], otherwise: T) -> T:
        return await self.result(self.start(name, work), otherwise)

    def start(self, name: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        step = detached(work)
        step.set_name(name)
        step.add_done_callback(_report)
        return step

    async def wait_for_any(self, *ends: "asyncio.Future[Any]") -> None:
        await asyncio.wait(ends, timeout=self._patience, return_when=asyncio.FIRST_COMPLETED)

    async def result(self, step: asyncio.Task[T], otherwise: T) -> T:
        await self.wait_for_any(step)
        if not step.done():
            notice(f"An answer went on without its {step.get_name()}, which is late (see upstream.patience)")
        elif not step.exception():
            return step.result()
        self.failed.append(step.get_name())
        return otherwise


def _report(step: asyncio.Task[Any]) -> None:
    if not step.cancelled() and (error := step.exception()):
        notice(f"An answer went without its {step.get_name()}: {described(error)}")

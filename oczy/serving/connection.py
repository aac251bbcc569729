"""An answer's task and its client's connection, either of which may end first."""

import asyncio
import json
from collections.abc import Coroutine
from typing import Any, TypeVar

from fastapi import Request

T = TypeVar("T")
# The event loop keeps only weak references to its tasks.
_running: set[asyncio.Task[Any]] = set()
_watchers: set[asyncio.Task[None]] = set()


def detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task of its own, so that a turn is logged whatever becomes of its connection."""
    return _held(work, _running)


def watching(request: Request) -> asyncio.Task[None]:
    """It is done once the client hangs up, or the server does."""

    async def until_hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    return _held(until_hung_up(), _watchers)


def hang_up_on_all() -> None:
    for each in _watchers:
        each.cancel()


async def all_logged() -> None:
    while _running:
        await asyncio.wait(_running)


def _held(work: Coroutine[Any, Any, T], tasks: set[asyncio.Task[T]]) -> asyncio.Task[T]:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task


def event(content: object) -> str:
    return f"data: {json.dumps(content)}\n\n"

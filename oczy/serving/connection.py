"""An answer's task and its client's connection, either of which may end first."""

import asyncio
import json
from collections.abc import Coroutine
from typing import Any, TypeVar

from fastapi import Request

T = TypeVar("T")
_running: set[asyncio.Task[Any]] = set()  # the event loop keeps only weak references to its tasks


def detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task of its own, so that a turn is logged whatever becomes of its connection."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


async def until_hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def event(content: object) -> str:
    return f"data: {json.dumps(content)}\n\n"

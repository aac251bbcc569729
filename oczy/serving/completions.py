"""An answer as OpenAI's API shapes it: whole, or as server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from oczy.ingest.journal import new_id
from oczy.serving.bodies import Chat
from oczy.serving.errors import as_api_error
from oczy.serving.service import Answer, Client, Service

_running: set[asyncio.Task[Answer]] = set()  # the event loop keeps only weak references to its tasks


async def complete(service: Service, chat: Chat, request: Request) -> Response:
    """The answer is a task of its own, so that a turn is logged whatever becomes of its connection."""
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    watcher = asyncio.create_task(_until_hung_up(request))
    client = Client(new_id(), watcher.done, pieces.put_nowait)
    answering = asyncio.create_task(service.answer(chat, client))

    def finished(task: asyncio.Task[Answer]) -> None:
        _running.discard(task)
        watcher.cancel()
        pieces.put_nowait(None)

    _running.add(answering)
    answering.add_done_callback(finished)
    head = {"id": client.id, "created": int(time.time()), "model": chat.model}
    if chat.stream and await pieces.get() is not None:
        events = _events(chat, head | {"object": "chat.completion.chunk"}, pieces, answering)
        return StreamingResponse(
            events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"}
        )
    answer = await asyncio.shield(answering)
    message = {"role": "assistant", "content": answer.text, "refusal": None}
    return JSONResponse(
        head
        | {"object": "chat.completion", "choices": [_choice(answer.ending, message=message)]}
        | {"usage": _usage(answer), "oczy": answer.insight}
    )


async def _until_hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _events(
    chat: Chat, head: dict[str, Any], pieces: "asyncio.Queue[str | None]", answering: asyncio.Task[Answer]
) -> AsyncIterator[str]:
    counts = bool(chat.stream_options and chat.stream_options.include_usage)
    head = head | ({"usage": None} if counts else {})
    yield _event(head | {"choices": [_choice(None, delta={"role": "assistant", "content": ""})]})
    while (text := await pieces.get()) is not None:
        yield _event(head | {"choices": [_choice(None, delta={"content": text})]})
    try:
        answer = answering.result()
    except Exception as error:  # the status line is long gone
        yield _event(as_api_error(error).body)
        return
    yield _event(head | {"choices": [_choice(answer.ending, delta={})], "oczy": answer.insight})
    if counts:
        yield _event(head | {"choices": [], "usage": _usage(answer)})
    yield "data: [DONE]\n\n"


def _event(content: dict[str, Any]) -> str:
    return f"data: {json.dumps(content)}\n\n"


def _choice(ending: str | None, **content: dict[str, Any]) -> dict[str, Any]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": ending}


def _usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
        "total_tokens": answer.prompt_tokens + answer.completion_tokens,
    }

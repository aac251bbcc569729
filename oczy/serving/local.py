"""A local model's answer as OpenAI's API shapes it: whole, or as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from oczy.core.errors import OczyError
from oczy.ingest.journal import new_id
from oczy.model.dialogue import Dialogue, ToolCall
from oczy.model.seams import BadSchema, Piece, PromptTooLong, Streamer, StreamRequest
from oczy.serving.bodies import Chat, Json
from oczy.serving.connection import detached, event, watching
from oczy.serving.errors import ApiError, as_api_error
from oczy.serving.local_request import LocalRequest, parse_local
from oczy.serving.service import Answer, Service

_OPENING = Piece("", None, 0, 0)  # comes first, once the request can no longer be refused


class _Written(NamedTuple):
    whole: Piece
    insight: Json


@dataclass
class LocalCompletions:
    service: Service
    streamer: Streamer

    async def __call__(self, chat: Chat, content: Json, request: Request) -> Response:
        asked, id = parse_local(content), new_id()
        pieces: asyncio.Queue[Piece | None] = asyncio.Queue()
        watcher = watching(request)
        most = asked.max_completion_tokens or asked.max_tokens or self.service.settings.max_tokens
        stream = StreamRequest(chat.owner, most, asked.sampling, asked.stop or (), watcher.done)
        writing = detached(self._write(chat, id, asked, stream, pieces.put_nowait))
        writing.add_done_callback(lambda _: watcher.cancel())
        writing.add_done_callback(lambda _: pieces.put_nowait(None))
        head = {"id": id, "created": int(time.time()), "model": chat.model}
        if asked.stream and await pieces.get() is not None:
            events = _events(asked, head | {"object": "chat.completion.chunk"}, pieces, writing)
            return StreamingResponse(
                events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"}
            )
        whole, seen = await asyncio.shield(writing)
        message = {"role": "assistant", "content": None if whole.calls else "", "refusal": None}
        choice = _choice(whole.ending, message=message | _said(whole, list(map(_call, whole.calls))))
        return JSONResponse(
            head | {"object": "chat.completion", "choices": [choice], "usage": _usage(whole), "oczy": seen}
        )

    async def _write(
        self, chat: Chat, id: str, asked: LocalRequest, stream: StreamRequest, send: Callable[[Piece], object]
    ) -> _Written:
        service = self.service
        with service.admitted():
            pieces = await self._begin(asked.dialogue(), stream)  # a refused request teaches nothing
            lesson, question = await service.hear(chat, id), await service.recall(chat)
            adapter = await service.adapter(chat, question)
            if adapter or any(question.frame):
                stream = stream._replace(adapter=adapter.file if adapter else None)
                pieces = await self._begin(asked.dialogue(question.frame, chat.request_at), stream)
            send(whole := _OPENING)
            async for piece in pieces:
                send(piece)
                whole = piece._replace(
                    text=whole.text + piece.text,
                    reasoning=whole.reasoning + piece.reasoning,
                    calls=whole.calls + piece.calls,
                )
            answer = Answer(id, whole.text, whole.ending, adapter=adapter.run.id if adapter else None)
            seen = service.insight(chat, id, lesson, question) | {"adapter": answer.adapter}
            if whole.completion_tokens:
                seen |= await service.log(chat, answer, question)
            if whole.ending != "cancelled":
                seen["p_corrected"] = await service.p_corrected(chat, answer)
            return _Written(whole, seen)

    async def _begin(self, dialogue: Dialogue, stream: StreamRequest) -> AsyncIterator[Piece]:
        try:
            return await self.streamer(dialogue, stream)
        except OczyError as error:
            code = "context_length_exceeded" if isinstance(error, PromptTooLong) else None
            param = error.field if isinstance(error, BadSchema) else "messages"
            raise ApiError(400, str(error), param=param, code=code) from error


async def _events(
    asked: LocalRequest, head: Json, pieces: "asyncio.Queue[Piece | None]", writing: asyncio.Task[_Written]
) -> AsyncIterator[str]:
    counts = bool(asked.stream_options and asked.stream_options.include_usage)
    head = head | ({"usage": None} if counts else {})
    yield event(head | {"choices": [_choice(None, delta={"role": "assistant", "content": ""})]})
    numbers: Iterator[int] = count()
    while (piece := await pieces.get()) is not None:
        if delta := _said(piece, [{"index": next(numbers)} | _call(each) for each in piece.calls]):
            yield event(head | {"choices": [_choice(None, delta=delta)]})
    try:
        whole, seen = writing.result()
    except Exception as error:  # the status line is long gone
        yield event(as_api_error(error).body)
        return
    yield event(head | {"choices": [_choice(whole.ending, delta={})], "oczy": seen})
    if counts:
        yield event(head | {"choices": [], "usage": _usage(whole)})
    yield "data: [DONE]\n\n"


def _said(piece: Piece, calls: Sequence[Json]) -> Json:
    parts = {"reasoning_content": piece.reasoning, "content": piece.text, "tool_calls": calls}
    return {name: part for name, part in parts.items() if part}


def _call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _choice(ending: str | None, **content: Json) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": ending}


def _usage(whole: Piece) -> dict[str, int]:
    return {
        "prompt_tokens": whole.prompt_tokens,
        "completion_tokens": whole.completion_tokens,
        "total_tokens": whole.prompt_tokens + whole.completion_tokens,
    }

"""Passes a request on to the upstream server with the notes added, and passes its response back."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import httpx
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from oczy.core.json_values import loads_or_none, valid
from oczy.core.progress import notice
from oczy.critic.learner import Lesson
from oczy.ingest.journal import new_id
from oczy.model.upstream.address import Upstream
from oczy.model.upstream.choices import first_choice
from oczy.serving.bodies import Chat, Json, framed
from oczy.serving.connection import detached, event, watching
from oczy.serving.errors import ApiError
from oczy.serving.events import data_of, is_whole, split_events
from oczy.serving.optional import OptionalSteps
from oczy.serving.service import NO_NOTES, Answer, Service

# Any other header of the client's may hold its key, or name its user.
_PASSED_ON = (
    *("accept", "user-agent", "idempotency-key", "traceparent", "tracestate", "x-request-id"),
    *("openai-beta", "anthropic-beta", "http-referer", "x-title"),
)
# These speak of the upstream's connection and site, and not of the answer.
_KEPT_BACK = (
    *("connection", "keep-alive", "transfer-encoding", "trailer", "upgrade", "proxy-", "date", "server"),
    *("content-length", "content-encoding", "etag", "set-cookie", "alt-svc", "access-control-"),
    *("strict-transport-security", "authorization"),
)
_STOPPED = 503, "the server is stopping"  # or else the client has hung up, and nobody reads this


@dataclass(frozen=True)
class Relay:
    service: Service
    upstream: Upstream
    client: httpx.AsyncClient

    async def __call__(self, chat: Chat, content: Json, request: Request) -> Response:
        turn = _Turn(self, chat)
        headers = [(name, value) for name, value in request.headers.raw if name.decode() in _PASSED_ON]
        passing = detached(turn.pass_on(content, [*headers, (b"content-type", b"application/json")]))
        watcher = watching(request)
        watcher.add_done_callback(lambda _: passing.cancel())
        passing.add_done_callback(lambda _: watcher.cancel())
        await asyncio.wait([turn.streaming, passing], return_when=asyncio.FIRST_COMPLETED)
        if turn.streaming.done():
            return turn.streaming.result()
        if passing.cancelled():
            raise ApiError(*_STOPPED)
        return passing.result()


class _Turn:
    def __init__(self, relay: Relay, chat: Chat) -> None:
        self._service, self._upstream, self._client = relay.service, relay.upstream, relay.client
        self._chat, self._answer = chat, Answer(new_id(), "", None)
        self._question, self._steps = NO_NOTES, OptionalSteps(relay.upstream.settings.patience)
        self._begun = self._calls_tools = self._logged = False
        self.streaming: asyncio.Future[Response] = asyncio.get_running_loop().create_future()

    async def pass_on(self, content: Json, headers: list[tuple[bytes, bytes]]) -> Response:
        """A stream's response is in `streaming` long before this returns. To cancel it ends the request."""
        upstream = self._upstream
        with self._service.admitted():
            await self._read()
            own = {
                "model": upstream.model,
                "messages": framed(content["messages"], self._chat.request_at, self._question.frame),
            }
            body = json.dumps(content | own)
            try:
                async with self._client.stream(
                    "POST", upstream.url, content=body, headers=headers
                ) as response:
                    if response.is_success and "event-stream" in response.headers.get("content-type", ""):
                        return await self._stream(response)
                    await response.aread()
            except httpx.HTTPError as error:
                raise self._fault(error) from None
            return await self._whole(response)

    async def _read(self) -> None:
        go_ahead: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._learning = self._steps.start(
            "learning", self._service.hear(self._chat, self._answer.id, go_ahead)
        )
        await self._steps.wait_for_any(self._learning, go_ahead)
        if not go_ahead.done():
            self._question = await self._steps.run("recall", self._service.recall(self._chat), NO_NOTES)

    async def _whole(self, response: httpx.Response) -> Response:
        status, headers, data = response.status_code, self._headers(response), response.content
        if response.is_redirect:
            raise self._fault("answered with a redirect; give --upstream the final URL")
        if response.is_success and not isinstance(content := loads_or_none(data), dict):
            raise self._fault(f"answered {status} with a body that is no JSON object")
        if not (response.is_success and self._take(content)):
            return Response(self._upstream.without_key(data), status, headers)
        whole = json.dumps(content | {"oczy": await self._finish("stop")}).encode()
        return Response(
            self._upstream.without_key(whole) if self._answer.ending == "error" else whole, status, headers
        )

    async def _stream(self, response: httpx.Response) -> Response:
        queue: asyncio.Queue[bytes | None] = asyncio.Queue()
        sent = StreamingResponse(_drained(queue), response.status_code, self._headers(response))
        self.streaming.set_result(sent)
        ending = "cancelled"
        try:
            async for each in self._events(response):
                queue.put_nowait(each)
            ending = "error"  # unless it is logged already
        except (httpx.HTTPError, ApiError) as error:  # the status line is long gone
            ending, fault = "error", error if isinstance(error, ApiError) else self._fault(error)
            queue.put_nowait(event(fault.body).encode())
        except asyncio.CancelledError:
            queue.put_nowait(event(ApiError(*_STOPPED).body).encode())
            raise
        finally:
            if self._begun and not self._logged:
                self._finish(ending)
            queue.put_nowait(None)
        return sent

    async def _events(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """As they came. Only the one that ends the answer is written anew, to carry the `oczy` field."""
        ended = False
        async for each in split_events(response.aiter_bytes()):
            content, done = loads_or_none(data := data_of(each)), data.strip() == b"[DONE]"
            if not (is_whole(each) or done or content):
                break
            if (is_answer := self._take(content)) and self._answer.ending and not self._logged:
                each = event(content | {"oczy": await self._finish("stop")}).encode()
            elif done and self._begun and not self._logged:
                await self._finish("error" if ended else "stop")
            ended = ended or _is_error(each, content) or done or self._logged
            whole = each if is_whole(each) else each.rstrip(b"\r\n") + b"\n\n"
            yield whole if is_answer and self._answer.ending != "error" else self._upstream.without_key(whole)
        if not ended:
            raise self._fault("ended its stream before the answer's end")

    def _take(self, content: Any) -> bool:
        """Whether it is the answer, or a part of it."""
        if (choice := first_choice(content)) is None:
            return False
        answer, id = self._answer, content.get("id")
        upstream_id = answer.upstream_id or (valid(id) if isinstance(id, str) else None)
        self._answer = Answer(answer.id, answer.text + choice.text, choice.ending, upstream_id)
        self._begun, self._calls_tools = True, self._calls_tools or choice.calls_tools
        return True

    def _finish(self, otherwise: str) -> asyncio.Future[Json]:
        """Logs the turn, even if its client hangs up now. Some servers end a tool call with "stop"."""
        ending, self._logged = self._answer.ending or otherwise, True
        calls = self._calls_tools and ending in ("stop", "function_call")
        return asyncio.shield(
            detached(self._log(self._answer._replace(ending="tool_calls" if calls else ending)))
        )

    async def _log(self, answer: Answer) -> Json:
        """Gives the `oczy` field."""
        service, chat, steps = self._service, self._chat, self._steps
        seen = service.insight(chat, answer.id, await steps.result(self._learning, Lesson()), self._question)
        seen |= await steps.run("logging", service.log(chat, answer, self._question), {})
        if answer.ending not in ("cancelled", "error"):
            seen["p_corrected"] = await steps.run("scoring", service.p_corrected(chat, answer), None)
        return seen | {"failed": steps.failed}

    def _headers(self, response: httpx.Response) -> dict[str, str]:
        named = ((name.decode().lower(), value) for name, value in response.headers.raw)
        kept = ((name, value) for name, value in named if not name.startswith(_KEPT_BACK))
        return {name: self._upstream.without_key(value).decode("latin-1") for name, value in kept}

    def _fault(self, cause: httpx.HTTPError | str) -> ApiError:
        """Its address is for the operator, and not for the client."""
        said = cause if isinstance(cause, str) else self._upstream.fault(cause)
        notice(f"{self._upstream.name}: {said}")
        status = 504 if isinstance(cause, httpx.TimeoutException) else 502
        return ApiError(status, f"the upstream server {said}", code="upstream_error")


def _is_error(raw: bytes, content: Any) -> bool:
    is_named_so = isinstance(content, dict) and (content.get("error") or content.get("object") == "error")
    return bool(is_named_so) or raw.startswith((b"error:", b"event: error", b"event:error"))


async def _drained(queue: "asyncio.Queue[bytes | None]") -> AsyncIterator[bytes]:
    while (each := await queue.get()) is not None:
        yield each

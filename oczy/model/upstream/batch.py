"""Many calls to the upstream server: so many at once, each tried again while the fault may pass."""

import asyncio
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt
from tenacity.wait import wait_exponential_jitter

from oczy.core.display import one_line, printable
from oczy.core.errors import OczyError, TransientError
from oczy.core.json_values import loads_or_none
from oczy.core.progress import notice
from oczy.model.upstream.address import KEY_VARIABLE, Upstream
from oczy.model.upstream.choices import FILTERED, Choice, Rejected, first_choice

Body = Mapping[str, Any]  # of a request, but for its model
# What some servers refuse by name, and the field that they take in its place.
_REFUSABLE = {
    "max_tokens": "max_completion_tokens",
    "temperature": None,
    "logprobs": None,
    "response_format": None,
}
_BAD_REQUEST = (400, 413, 422)
_FAILED = ("error", "abort")  # endings
_ADVICE = {
    401: f"; check {KEY_VARIABLE}",
    403: f"; check {KEY_VARIABLE}",
    404: "; check --upstream-model, and that the URL ends where /chat/completions would follow",
}
_LONGEST_WAIT = 300  # seconds; a server that asks for more is not waited for
_BACKOFF = wait_exponential_jitter(max=60)


class _Busy(TransientError):
    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Batch:
    """The calls run on an event loop of their own, so that Ctrl-C or a failure drops those under way."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream, self._refused = upstream, set[str]()
        self._slots = asyncio.Semaphore(upstream.settings.concurrency)
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            self._client = stack.enter_context(self._portal.wrap_async_context_manager(upstream.client()))
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def asking(self, bodies: Sequence[Body]) -> Iterator[Iterator[tuple[int, "Future[Choice]"]]]:
        """Each call as it ends, with its place in `bodies`."""
        places: dict[Future[Choice], int] = {}
        try:
            for at, body in enumerate(bodies):
                places[self._portal.start_task_soon(self._ask, body)] = at
            yield ((places[each], each) for each in as_completed(places))
        finally:
            for each in reversed(places):  # or a freed slot would start one that still waits
                each.cancel()

    async def _ask(self, body: Body) -> Choice:
        """It keeps its slot while it waits to try again, so a server that is busy gets no more calls."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_Busy),
            stop=stop_after_attempt(self._upstream.settings.retries + 1),
            wait=_wait,
            before_sleep=_announce,
            reraise=True,
        )
        async with self._slots:
            return await retrying(self._try, body, set(self._refused))

    async def _try(self, body: Body, refused: set[str]) -> Choice:
        """An error may name a field for another reason, so it counts as refused only once a call succeeds."""
        upstream = self._upstream
        wanted = {**body, **upstream.options}
        if "max_completion_tokens" in upstream.options:
            wanted.pop("max_tokens")
        named = {_REFUSABLE[name] if name in refused else name: it for name, it in wanted.items()}
        sent = {name: it for name, it in named.items() if name and it is not None}
        try:
            response = await self._client.post(
                upstream.url,
                content=json.dumps({"model": upstream.model} | sent),
                headers={"Content-Type": "application/json"},
            )
        except httpx.HTTPError as error:
            raise _Busy(f"{upstream.name}: {upstream.fault(error)}") from None
        choice = first_choice(loads_or_none(response.content)) if response.is_success else None
        if choice and choice.ending not in _FAILED:
            for name in sorted(refused - self._refused):
                self._refused.add(name)
                notice(f"{upstream.name}: refuses '{name}', so calls go {_instead(name)}")
            return choice
        said = upstream.without_key(response.content).decode(errors="replace")
        if response.status_code == 400 and FILTERED in said:  # the prompt was, and not the answer
            return Choice("", FILTERED, False, ())
        blamed = (name for name in _REFUSABLE if name in sent and name in said.lower())
        if response.status_code in (*_BAD_REQUEST, 403) and (field := next(blamed, None)):
            return await self._try(body, refused | {field})
        raise _failure(upstream.name, response, printable(one_line(said, 300)))


def _instead(field: str) -> str:
    return f"with '{_REFUSABLE[field]}'" if _REFUSABLE[field] else "without it"


def _failure(name: str, response: httpx.Response, said: str) -> OczyError:
    status = response.status_code
    if response.is_success:
        return _Busy(f"{name}: answered with no whole chat completion: {said}")
    if response.is_redirect:
        return OczyError(f"{name}: redirects ({status}), and the key goes nowhere else; give the final URL")
    message = f"{name}: answered {status}: {said}"
    if status not in (408, 429) and status < 500:
        return (Rejected if status in _BAD_REQUEST else OczyError)(message + _ADVICE.get(status, ""))
    seconds = _seconds(response.headers.get("retry-after", ""))
    if seconds and seconds > _LONGEST_WAIT:
        return TransientError(f"{message}; it asks to wait {seconds:.0f} seconds, so run this again later")
    return _Busy(message, seconds)


def _seconds(retry_after: str) -> float | None:
    """It is a number of seconds, or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


def _busy(state: RetryCallState) -> _Busy:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, _Busy)
    return error


def _wait(state: RetryCallState) -> float:
    asked = _busy(state).seconds
    return _BACKOFF(state) if asked is None else asked


def _announce(state: RetryCallState) -> None:
    notice(f"{_busy(state)}; trying again in {state.upcoming_sleep:.0f} s")

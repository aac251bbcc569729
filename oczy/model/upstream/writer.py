"""The upstream server as a back end that writes. It gives no states, so the local model reads its answers."""

import time
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from oczy.core.display import quoted
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import Settings
from oczy.model.cache import CallCache
from oczy.model.calls import Completion, Decoding, Prompt
from oczy.model.seams import Remote, Tick, Usage
from oczy.model.upstream.address import Upstream
from oczy.model.upstream.batch import Batch, Body
from oczy.model.upstream.choices import FILTERED, Choice, Rejected
from oczy.store.digests import digest


class UpstreamBackend:
    def __init__(self, settings: Settings) -> None:
        self._upstream, self._max_tokens = Upstream(settings.upstream), settings.model.max_tokens

    @property
    def fingerprint(self) -> dict[str, str]:
        upstream = self._upstream
        options, revision = upstream.options and digest(upstream.options)[:12], upstream.settings.revision
        parts = {"url": upstream.url, "model": upstream.model, "options": options, "revision": revision}
        return {name: str(part) for name, part in parts.items() if part}

    @property
    def key_prefix(self) -> str:
        """Of its calls in the cache."""
        return f"upstream-{digest(self.fingerprint)[:24]}-"

    def open(self, cache: CallCache, remote: Remote | None) -> "UpstreamWriter":
        return UpstreamWriter(self._upstream, self._max_tokens, cache, self.key_prefix)


class UpstreamWriter:
    """A call is paid for, so its key holds what was asked and no code: it outlasts every upgrade."""

    def __init__(self, upstream: Upstream, max_tokens: int, cache: CallCache, key_prefix: str) -> None:
        self._name, self._max_tokens, self._cache, self._prefix = upstream.name, max_tokens, cache, key_prefix
        self._batch, self._distinct = Batch(upstream), set[str]()
        self._usage = Usage()

    @property
    def usage(self) -> Usage:
        return self._usage._replace(distinct=len(self._distinct))

    def close(self) -> None:
        self._batch.close()

    def render(self, prompt: Prompt) -> str:
        return "\n\n".join(f"{role}: {content}" for role, content in prompt.preamble + prompt.messages)

    def generate(self, prompts: Sequence[Prompt], tick: Tick, decoding: Decoding) -> list[Completion]:
        bodies = [self._body(each, decoding.max_tokens or self._max_tokens) for each in prompts]
        keys = [self._prefix + digest(each) for each in bodies]
        results = self._cache.get(keys)
        missing = {key: body for key, body in zip(keys, bodies, strict=True) if key not in results}
        self._distinct.update(keys)
        started, asked = time.perf_counter(), list(missing)
        with self._batch.asking(list(missing.values())) as calls:
            for at, call in calls:
                results |= self._cache.put({asked[at]: self._completion(call, missing[asked[at]])})
                self._usage = self._usage.plus(Usage(computed=1))
                if tick:
                    tick(1 / len(asked))
        if tick and not asked:
            tick(1.0)
        self._usage = self._usage.plus(Usage(time.perf_counter() - started, len(prompts)))
        return [_first_line(results[key]) if decoding.one_line else results[key] for key in keys]

    def _body(self, prompt: Prompt, max_tokens: int) -> Body:
        if prompt.steering or prompt.opening or prompt.avoid or prompt.favour:
            raise OczyError(f"{self._name}: an upstream model cannot be steered; use a local one for this")
        messages = [each._asdict() for each in prompt.preamble + prompt.messages]
        return {"messages": messages, "max_tokens": max_tokens, "temperature": 0, "logprobs": True}

    def _completion(self, call: "Future[Choice]", body: Body) -> Completion:
        asked = quoted(body["messages"][-1]["content"])
        try:
            text = (choice := call.result()).answer(self._name)
        except Rejected as error:
            raise OczyError(f"{error}. It was asked {asked}") from error
        if choice.ending == FILTERED:
            notice(
                f"{self._name}: its content filter blocked the answer to {asked}, which is graded as it is"
            )
        return Completion(text, choice.logprobs, choice.ending == "length", np.empty(0, np.float32))


def _first_line(whole: Completion) -> Completion:
    line, more, _ = whole.text.partition("\n")
    return Completion(line.strip(), whole.logprobs, whole.cut and not more, whole.hidden)

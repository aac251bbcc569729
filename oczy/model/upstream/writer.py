"""The upstream server as a back end that writes. It gives no states, so the local model reads its answers."""

import time
from collections.abc import Sequence

import numpy as np

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import Settings
from oczy.core.spoken import answer_in
from oczy.model.cache import CallCache
from oczy.model.calls import Completion, Decoding, Prompt
from oczy.model.seams import Remote, Tick, Usage
from oczy.model.upstream.address import Upstream
from oczy.model.upstream.batch import Batch, Body
from oczy.model.upstream.choices import Choice
from oczy.store.digests import digest


class UpstreamBackend:
    def __init__(self, settings: Settings) -> None:
        self._upstream, self._max_tokens = Upstream(settings.upstream), settings.model.max_tokens

    @property
    def fingerprint(self) -> dict[str, str]:
        upstream = self._upstream
        options = {"options": digest(upstream.options)[:12]} if upstream.options else {}
        return {"url": str(upstream.url), "model": upstream.model} | options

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
        self._usage, self._lacks_logprobs = Usage(), False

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
                results |= self._cache.put({asked[at]: self._completion(call.result())})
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

    def _completion(self, choice: Choice) -> Completion:
        text, cut = answer_in(choice.text).strip(), choice.ending == "length"
        if cut and not text:
            raise OczyError(
                f"{self._name}: the model used up its tokens before it answered, as reasoning does. "
                "Turn that off in upstream.options, or give it room: "
                """--set 'upstream.options={"max_tokens": 4096}'"""
            )
        if not (choice.logprobs or self._lacks_logprobs):
            self._lacks_logprobs = True
            notice(f"{self._name}: gives no log-probabilities, so the logprob baseline has nothing to go by")
        return Completion(text, choice.logprobs, cut, np.empty(0, np.float32))


def _first_line(whole: Completion) -> Completion:
    line, more, _ = whole.text.partition("\n")
    return Completion(line.strip(), whole.logprobs, whole.cut and not more, whole.hidden)

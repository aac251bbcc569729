"""A GGUF file behind the call cache: a writer and a state reader in one."""

import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from oczy.core.cores import usable_cores
from oczy.core.errors import OczyError
from oczy.core.settings import ModelSettings, ServeSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Completion, Decoding, Layers, Message, Pooling, Prompt, Steering, Vector
from oczy.model.llamacpp.batching import Batcher, Task, Tokens
from oczy.model.llamacpp.kernels.build import chosen_kernels, source_digest
from oczy.model.llamacpp.llama import FIRST_STEERED, Llama
from oczy.model.llamacpp.packing import Packer, flat_slots, tree_slots
from oczy.model.llamacpp.parts import model_digest
from oczy.model.llamacpp.streamer import LocalStreamer
from oczy.model.llamacpp.template import ChatTemplate
from oczy.model.seams import Pass, Remote, Streamer, Tick, Usage
from oczy.store.code import code_digests, lasting_code_digests
from oczy.store.digests import digest, file_digest

_REMEMBERED = 4096  # prompts; arms ask the same ones over and over


def model_identity(path: Path, settings: ModelSettings) -> str:
    """The template's work is left out: it shows in the tokens, which are part of each call's key."""
    code = lasting_code_digests("oczy.model.llamacpp.batching")
    kernels = [source_digest()] if chosen_kernels(settings) else []
    return digest([model_digest(path), version("llama-cpp-python"), code, *kernels])


def load(path: Path, settings: ModelSettings) -> Llama:
    threads = settings.threads or usable_cores()
    return Llama(
        path, settings.context, settings.batch, threads, settings.n_gpu_layers, chosen_kernels(settings)
    )


class LocalModel:
    def __init__(
        self,
        path: Path,
        settings: ModelSettings,
        cache: CallCache,
        remote: Remote | None = None,
        adapter: Path | None = None,
    ) -> None:
        self._path, self._settings, self._cache = path, settings, cache
        self._compute = self._timed(remote) if remote else self._compute_here
        self._identity = model_identity(path, settings)
        with ExitStack() as stack:
            self._llama = stack.enter_context(closing(load(path, settings)))
            if adapter:
                self._llama.use_adapter(adapter)
                self._identity = digest([self._identity, file_digest(adapter)])
            self._template = ChatTemplate(self._llama, settings.chat_template)
            self._resources = stack.pop_all()
        # A shard's key has no tokens, so the template's code must stand in for them.
        # The first release's code gave the same tokens only where the template is plain.
        digests = lasting_code_digests if self._template.is_plain else code_digests
        self.identity = digest([self._identity, digests("oczy.model.llamacpp.template")])
        self.width = self._llama.width
        self._batcher = Batcher(self._llama)
        self.calls = 0  # prompts that really reached the model
        self._asked = self._passes = 0
        self._distinct: set[str] = set()
        self._waited = 0.0  # for a cluster
        self._adapted_usage = Usage()
        self._rendered = lru_cache(_REMEMBERED)(partial(self._template.render, answering=True))
        self._fit = lru_cache(_REMEMBERED)(self._tokenize)

    def close(self) -> None:
        self._resources.close()

    @property
    def tokens_computed(self) -> int:
        return self._batcher.tokens_computed

    @property
    def usage(self) -> Usage:
        asked, distinct = self._asked + self._passes, len(self._distinct) + self._passes
        return Usage(self._llama.seconds + self._waited, asked, distinct, self.calls).plus(
            self._adapted_usage
        )

    def generate(
        self, prompts: Sequence[Prompt], tick: Tick = None, decoding: Decoding = Decoding()
    ) -> list[Completion]:
        own = self._settings
        blocks = self._blocks(decoding.layers or own.layers)
        max_tokens = decoding.max_tokens or own.max_tokens
        task = Task(blocks, own.pooling, max_tokens, own.echo_penalty, own.note_bonus, decoding.one_line)
        answers = self._run(prompts, task, tick)
        again = {
            at: prompt._replace(opening=opening)
            for at, (prompt, answer) in enumerate(zip(prompts, answers, strict=True))
            if not prompt.opening and (opening := self._template.past_thought(answer.text))
        }
        direct = dict(zip(again, self._run(list(again.values()), task, None), strict=True)) if again else {}
        return [direct.get(at, answer) for at, answer in enumerate(answers)]

    def streamer(self, settings: ServeSettings, worker: Executor) -> Streamer:
        """Streams get a context of their own, on the same copy of the weights, and bypass the call cache."""
        own = self._settings.model_copy(update={"context": settings.context, "batch": settings.slots})
        llama = self._resources.enter_context(closing(load(self._path, own)))
        return LocalStreamer(llama, self._template, settings.context, worker)

    @contextmanager
    def adapted(self, adapter: Path) -> Iterator["LocalModel"]:
        """It has a context of its own, and so its own saved preambles. It never runs on a cluster."""
        with closing(LocalModel(self._path, self._settings, self._cache, adapter=adapter)) as model:
            yield model
            self._adapted_usage = self._adapted_usage.plus(model.usage)

    def prompt_tokens(self, prompt: Prompt) -> tuple[int, ...]:
        return self._template.for_answer(prompt).ids

    def answer_tokens(self, answer: str, *, ends: bool) -> tuple[int, ...]:
        return (*self._llama.tokenize(answer), *([self._end_of_turn] if ends else []))

    @cached_property
    def _end_of_turn(self) -> int:
        answered = Prompt((), (Message("user", "a"), Message("assistant", "b")))
        last = self._template.for_reading(answered).ids[-1]
        return last if self._llama.ends_turn(last) else self._llama.eos

    def encode(
        self, prompts: Sequence[Prompt], layers: Layers, tick: Tick = None, pooling: Pooling | None = None
    ) -> list[Vector]:
        task = Task(self._blocks(layers), pooling or self._settings.pooling, max_tokens=0)
        return [result.hidden for result in self._run(prompts, task, tick)]

    def read(self, runs: Sequence[Sequence[Pass]], layers: Layers) -> Iterator[list[list[Vector]]]:
        """A pass counts as one call."""
        task = Task(self._blocks(layers), self._settings.pooling, max_tokens=0)
        passes = [[[self._fit(prompt, task) for prompt in one] for one in run] for run in runs]
        packer = Packer(self._llama.sequences, self._settings.context, tree_slots)
        chunks = list(packer.chunks(piece for run in passes for piece in packer.pieces(run)))
        keys = [[self._key(tokens, task) for tokens in chunk] for chunk in chunks]
        results = self._cache.get(key for own in keys for key in own)
        missing = [not all(key in results for key in own) for own in keys]
        computed = iter(self._compute(list(compress(chunks, missing)), task))
        sizes = deque(len(one) for run in passes for one in run)
        states: list[Vector] = []
        for own, fresh in zip(keys, missing, strict=True):
            if fresh:
                results |= self._cache.put(dict(zip(own, next(computed), strict=True)))
            states += [results[key].hidden.reshape(len(layers), -1) for key in own]
            finished = []
            while sizes and sizes[0] <= len(states):
                finished.append([states.pop(0) for _ in range(sizes.popleft())])
            self.calls += len(finished) * fresh
            self._passes += len(finished)
            yield finished

    def drop_cached_calls(self) -> None:
        self._cache.clear()

    def count(self, text: str) -> int:
        return len(self._llama.tokenize(text))

    def render(self, prompt: Prompt) -> str:
        return self._rendered(prompt.preamble + prompt.messages) + prompt.opening

    def clip(self, text: str, tokens: int) -> str:
        if self.count(text) <= tokens:
            return text
        return text[: bisect_right(range(len(text)), tokens, key=lambda end: self.count(text[:end])) - 1]

    def _blocks(self, layers: Layers) -> tuple[int, ...]:
        depth = self._llama.depth
        blocks = tuple(
            max(1, min(round(at * depth), depth - 1)) if isinstance(at, float) else at for at in layers
        )
        if max(blocks) >= depth:
            raise OczyError(
                f"layer {max(blocks)} does not exist: this model has layers 1 to {depth - 1} "
                "(see model.layers, model.reply_layers, agent.key_layers and cortex.layers)"
            )
        return blocks

    def _run(self, prompts: Sequence[Prompt], task: Task, tick: Tick) -> list[Completion]:
        tokens = {prompt: self._fit(prompt, task) for prompt in dict.fromkeys(prompts)}
        keys = {each: self._key(each, task) for each in tokens.values()}
        self._asked += len(prompts)
        self._distinct.update(keys.values())
        results = self._cache.get(keys.values())
        missing = [each for each, key in keys.items() if key not in results]
        packer = Packer(self._llama.sequences, self._settings.context, partial(flat_slots, task.max_tokens))
        chunks = list(packer.chunks([each] for each in sorted(missing, key=lambda it: (it.steering, it))))
        for chunk, computed in zip(chunks, self._compute(chunks, task), strict=True):
            results |= self._cache.put({keys[each]: made for each, made in zip(chunk, computed, strict=True)})
            self.calls += len(chunk)
            if tick:
                tick(len(chunk) / len(missing))
        if tick and not missing:
            tick(1.0)
        return [results[keys[tokens[prompt]]] for prompt in prompts]

    def _key(self, tokens: Tokens, task: Task) -> str:
        nudges = [tokens.avoid, tokens.favour, tokens.steered, sha256(tokens.steering).hexdigest()]
        return digest([self._identity, task, tokens.ids, tokens.start, nudges])

    def _timed(self, remote: Remote) -> Remote:
        def compute(chunks: Sequence[Sequence[Tokens]], task: Task) -> Iterator[list[Completion]]:
            started = time.perf_counter()
            for results in remote(chunks, task):
                self._waited += time.perf_counter() - started
                yield results
                started = time.perf_counter()

        return compute

    def _compute_here(self, chunks: Sequence[Sequence[Tokens]], task: Task) -> Iterator[list[Completion]]:
        return (self._batcher.run(chunk, task) for chunk in chunks)

    def _tokenize(self, prompt: Prompt, task: Task) -> Tokens:
        tokens = self._template.for_answer(prompt) if task.max_tokens else self._template.for_reading(prompt)
        needed = len(tokens.ids) + task.max_tokens
        if needed > min(self._settings.context, self._llama.trained_context):
            raise OczyError(
                f"the prompt for {prompt.messages[-1].content[:60]!r} needs {needed} tokens, but "
                f"model.context is {self._settings.context} and the model was trained on "
                f"{self._llama.trained_context}; shorten the text or raise model.context"
            )
        return self._steered(tokens, prompt.steering) if prompt.steering else tokens

    def _steered(self, tokens: Tokens, steering: Steering) -> Tokens:
        blocks = self._blocks(steering.layers)
        if min(blocks) < FIRST_STEERED or len(set(blocks)) < len(blocks):
            raise OczyError(
                f"cortex.layers: these are layers {list(blocks)} of this model, "
                f"but steering needs distinct ones from {FIRST_STEERED} up"
            )
        return tokens._replace(steered=blocks, steering=steering.values)

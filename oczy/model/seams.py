"""All that oczy may ask of a language model: a writer answers, and a state reader gives hidden states."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from oczy.core.errors import OczyError
from oczy.core.settings import ServeSettings
from oczy.model.calls import Completion, Decoding, Layers, Message, Pooling, Prompt, Vector
from oczy.model.dialogue import Dialogue, ToolCall

Tick = Callable[[float], object] | None
"""Told, as work finishes, which share of the whole request that piece was."""
Pass = Sequence[Prompt]
"""Prompts that extend or branch from one another, and so take one pass through the model."""
Remote = Callable[[Sequence[Any], Any], Iterable[list[Completion]]]
"""Computes chunks of a task on a cluster, and yields their results in order. A back end need not use it."""
Ending = Literal["stop", "length", "tool_calls", "cancelled"]


class Usage(NamedTuple):
    seconds: float = 0.0  # in the model, or in waiting for it
    asked: int = 0
    distinct: int = 0
    computed: int = 0  # the distinct prompts that the call cache did not hold

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*map(add, self, other))


class Sampling(NamedTuple):
    temperature: float = 0.0
    top_p: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None


class StreamRequest(NamedTuple):
    owner: str  # only the same owner's next prompt may reuse this one's state
    max_tokens: int
    sampling: Sampling
    stops: Sequence[str]
    cancelled: Callable[[], bool]
    adapter: Path | None = None  # a GGUF file that never changes


class Piece(NamedTuple):
    text: str
    ending: Ending | None  # of the last piece, whose counts are the whole answer's
    prompt_tokens: int
    completion_tokens: int
    reasoning: str = ""  # which is never part of `text`
    calls: tuple[ToolCall, ...] = ()  # each comes whole, and once


class PromptTooLong(OczyError):
    """It leaves no room for an answer."""


class BadSchema(OczyError):
    """No grammar can hold an answer to it."""

    def __init__(self, field: Literal["tools", "response_format"], message: str) -> None:
        super().__init__(message)
        self.field = field


Streamer = Callable[[Dialogue, StreamRequest], Awaitable[AsyncIterator[Piece]]]
"""Raises `OczyError` for a prompt that it cannot take. Writing begins when a piece is asked for."""


class Opened(Protocol):
    @property
    def usage(self) -> Usage: ...

    def close(self) -> None: ...


class Writer(Opened, Protocol):
    """Messages in, text out, in batches for the stages."""

    def generate(self, prompts: Sequence[Prompt], tick: Tick, decoding: Decoding) -> list[Completion]:
        """Greedy answers. Equal prompts get equal ones."""

    def render(self, prompt: Prompt) -> str:
        """What the model is given, as text."""


@runtime_checkable
class StreamingWriter(Writer, Protocol):
    """One that can also write for the endpoint. To an upstream server, requests are passed on whole."""

    def streamer(self, settings: ServeSettings, worker: Executor) -> Streamer:
        """`worker` is the one thread that may use this machine's cores for a model."""


class BaseWeights(NamedTuple):
    """The safetensors checkpoint that a local model was converted from."""

    folder: Path
    name: str  # on Hugging Face, or else the folder
    revision: str | None


@runtime_checkable
class TrainableWriter(Writer, Protocol):
    """One for which a LoRA adapter can be trained."""

    def prompt_tokens(self, prompt: Prompt) -> tuple[int, ...]:
        """Just those that it is given for an answer."""

    def answer_tokens(self, answer: str, *, ends: bool) -> tuple[int, ...]:
        """Those that it would write, with the one that ends its turn if the answer `ends` there."""

    def adapted(self, adapter: Path) -> AbstractContextManager[Writer]:
        """The same model with this GGUF adapter. Its own answers and states stay as they are."""


class StateReader(Opened, Protocol):
    """Messages in, hidden states out: those over a prompt's last message, pooled."""

    identity: str  # changes with whatever in the model could change a vector
    width: int

    def encode(
        self, prompts: Sequence[Prompt], layers: Layers, tick: Tick = None, pooling: Pooling | None = None
    ) -> list[Vector]:
        """[layers * width] for each prompt. With no `pooling`, the settings say which."""

    def read(self, runs: Sequence[Sequence[Pass]], layers: Layers) -> Iterator[list[list[Vector]]]:
        """Batch by batch, for each pass that is finished, [layers, width] for each of its prompts.

        The passes of a run share their beginning, and are kept in one batch where they fit.
        """

    def drop_cached_calls(self) -> None: ...

    def count(self, text: str) -> int:
        """Its tokens."""

    def clip(self, text: str, tokens: int) -> str:
        """The longest start of `text` that fits in so many tokens."""


@dataclass(frozen=True)
class Model:
    """A local model is both, and gives an answer's states from the pass that writes it."""

    writer: Writer
    reader: StateReader
    layers: Layers  # of an answer's states

    @property
    def is_local(self) -> bool:
        return len({self.writer, self.reader}) == 1

    @property
    def trainable(self) -> TrainableWriter:
        assert isinstance(self.writer, TrainableWriter)
        return self.writer

    @property
    def usage(self) -> Usage:
        return reduce(Usage.plus, (each.usage for each in {self.writer, self.reader}))

    def answer(
        self, prompts: Sequence[Prompt], tick: Tick = None, decoding: Decoding = Decoding()
    ) -> list[Completion]:
        """With states: the writer's own or, if it gives none, the reader's over the answer."""
        answers = self.writer.generate(prompts, tick, decoding)
        if all(each.hidden.size for each in answers):
            return answers
        answered = []
        for prompt, each in zip(prompts, answers, strict=True):
            said = Message("assistant", f"{prompt.opening} {each.text}".strip())
            answered.append(Prompt(prompt.preamble, (*prompt.messages, said)))
        states = self.reader.encode(answered, decoding.layers or self.layers)
        return [replace(each, hidden=state) for each, state in zip(answers, states, strict=True)]

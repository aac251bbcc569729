"""Writes several answers in shared batches, each joining and leaving when it likes."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from oczy.model.llamacpp.llama import Llama, Slot
from oczy.model.llamacpp.sampling import Sampler, StopFilter
from oczy.model.llamacpp.template import shared_length
from oczy.model.seams import Ending, StreamRequest

# Prompts are read, and kept for the next turn, in whole blocks. So reading one again takes the same steps.
_BLOCK = 128


class Stream:
    def __init__(self, prompt: Sequence[int], request: StreamRequest) -> None:
        self.prompt, self.room = prompt, len(prompt) + request.max_tokens
        self.owner, self.max_tokens, self.cancelled = request.owner, request.max_tokens, request.cancelled
        self.sampler, self.text = Sampler(request.sampling), StopFilter(request.stops)
        self.read = 0  # tokens in the context
        self.written: list[int] = []


class Progress(NamedTuple):
    stream: Stream
    text: str
    ending: Ending | None


class _CachedPrefix(NamedTuple):
    owner: str
    tokens: Sequence[int]


class Streams:
    """`waiting` may be appended to from any thread. All else belongs to the one that calls `step`."""

    def __init__(self, llama: Llama, context: int) -> None:
        self._llama, self._context = llama, context
        self.waiting: deque[Stream] = deque()
        self._active: dict[int, Stream] = {}  # by sequence
        self._kept: dict[int, _CachedPrefix] = {}  # by sequence, oldest first

    def step(self) -> list[Progress]:
        """One batch: the next token of every answer, and some of the prompts that are not read yet."""
        progress = self._drop_cancelled()
        while self.waiting and self._admit(self.waiting[0]):
            self.waiting.popleft()
        slots: list[Slot] = []
        rows: dict[int, int] = {}
        reading = 0
        for sequence, stream in self._active.items():
            if not stream.written and reading >= _BLOCK:
                continue
            tokens = stream.written[-1:] or stream.prompt[stream.read : stream.read + _BLOCK]
            reading += 0 if stream.written else len(tokens)
            slots += [Slot(token, at, [sequence]) for at, token in enumerate(tokens, stream.read)]
            stream.read += len(tokens)
            if stream.read >= len(stream.prompt):
                slots[-1].logits, rows[sequence] = True, len(slots) - 1
        if slots:
            self._llama.decode(slots, ())
        return progress + [self._write(sequence, row) for sequence, row in rows.items()]

    def reset(self) -> None:
        """After a failure, of which the context's state is not known."""
        self.waiting.clear()
        self._active.clear()
        self._kept.clear()
        self._llama.clear()

    def _drop_cancelled(self) -> list[Progress]:
        gone = [stream for stream in list(self.waiting) if stream.cancelled()]
        for stream in gone:
            self.waiting.remove(stream)
        gone += [self._release(at) for at, stream in list(self._active.items()) if stream.cancelled()]
        return [Progress(stream, stream.text.add(b"", last=True), "cancelled") for stream in gone]

    def _admit(self, stream: Stream) -> bool:
        """Only with room for its longest answer, so that none is ever cut short by another."""
        free = [sequence for sequence in range(self._llama.sequences) if sequence not in self._active]
        room = self._context - stream.room - sum(each.room for each in self._active.values())
        if not free or room < 0:
            return False
        sequence = max(free, key=lambda each: (self._reusable(each, stream), each not in self._kept))
        stream.read = self._keep(sequence, self._reusable(sequence, stream))
        self._kept.pop(sequence, None)
        while sum(len(kept.tokens) for kept in self._kept.values()) > room:
            oldest = next(iter(self._kept))
            self._llama.drop(oldest)
            del self._kept[oldest]
        self._active[sequence] = stream
        return True

    def _reusable(self, sequence: int, stream: Stream) -> int:
        kept = self._kept.get(sequence)
        shared = shared_length(kept.tokens, stream.prompt[:-1]) if kept and kept.owner == stream.owner else 0
        return shared - shared % _BLOCK

    def _keep(self, sequence: int, tokens: int) -> int:
        """Cuts a sequence back to so many tokens or, if the model cannot go back, to none. Returns which."""
        if tokens and self._llama.drop(sequence, tokens):
            return tokens
        self._llama.drop(sequence)
        return 0

    def _write(self, sequence: int, row: int) -> Progress:
        stream = self._active[sequence]
        token = stream.sampler.choose(self._llama.logits(row))
        stream.written.append(token)
        ends, full = self._llama.ends_turn(token), len(stream.written) == stream.max_tokens
        text = stream.text.add(b"" if ends else self._llama.piece(token), last=ends or full)
        ending: Ending | None = "stop" if ends or stream.text.stopped else "length" if full else None
        if ending:
            self._release(sequence)
        return Progress(stream, text, ending)

    def _release(self, sequence: int) -> Stream:
        stream = self._active.pop(sequence)
        read = min(stream.read, len(stream.prompt))
        if kept := self._keep(sequence, read - read % _BLOCK):
            self._kept[sequence] = _CachedPrefix(stream.owner, stream.prompt[:kept])
        return stream

"""Writes several answers in shared batches, each joining and leaving when it likes."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oczy.model.llamacpp.answer import FREE, Answer, Form, Vocabulary
from oczy.model.llamacpp.llama import Llama, Slot
from oczy.model.llamacpp.template import shared_length
from oczy.model.seams import Piece, StreamRequest

# Prompts are read, and kept for the next turn, in whole blocks. So reading one again takes the same steps.
_BLOCK = 128
_HEADROOM = 64  # tokens that every answer can still write when another joins


class Stream:
    """Its prompt and its longest answer must fit the context."""

    def __init__(self, prompt: Sequence[int], request: StreamRequest, form: Form = FREE) -> None:
        self.prompt, self.answer = prompt, Answer(form, request, len(prompt))
        self.adapter, self.cancelled = request.adapter, request.cancelled
        self.owner = request.owner, request.adapter  # of its states, which no other may reuse
        self._longest = len(prompt) + request.max_tokens
        self.tokens = list(prompt)  # and those written since
        self.read = 0  # of them, in the context

    @property
    def room(self) -> int:
        return min(len(self.tokens) + _HEADROOM, self._longest)


class Progress(NamedTuple):
    stream: Stream
    piece: Piece


class _CachedPrefix(NamedTuple):
    owner: tuple[str, Path | None]
    tokens: Sequence[int]


class Streams:
    """`waiting` may be appended to from any thread. All else belongs to the one that calls `step`."""

    def __init__(self, llama: Llama, context: int) -> None:
        self._llama, self._context, self._vocabulary = llama, context, Vocabulary(llama)
        self.waiting: deque[Stream] = deque()
        self._active: dict[int, Stream] = {}  # by sequence, oldest first
        self._kept: dict[int, _CachedPrefix] = {}  # by sequence, oldest first
        self._turns: list[Path | None] = []  # the adapters in use; the one that ran last comes last

    def step(self) -> list[Progress]:
        """One batch: the next token of every answer, and some of the prompts that are not read yet.

        An adapter applies to a whole batch, so answers with different ones take turns.
        """
        progress = self._drop_cancelled()
        while self.waiting and self._admit(self.waiting[0]):
            self.waiting.popleft()
        self._make_room()
        slots: list[Slot] = []
        rows: dict[int, int] = {}
        reading = 0
        adapter = self._next_adapter()
        for sequence, stream in self._active.items():
            if stream.adapter != adapter:
                continue
            tokens = stream.tokens[stream.read : stream.read + _BLOCK]
            if len(tokens) > 1 or not stream.answer.written:
                if reading >= _BLOCK:
                    continue
                reading += len(tokens)
            slots += [Slot(token, at, [sequence]) for at, token in enumerate(tokens, stream.read)]
            stream.read += len(tokens)
            if stream.read == len(stream.tokens):
                slots[-1].logits, rows[sequence] = True, len(slots) - 1
        if slots:
            self._llama.use_adapter(adapter)
            self._llama.decode(slots, ())
        return progress + [self._write(sequence, row) for sequence, row in rows.items()]

    def reset(self) -> None:
        """After a failure, of which the context's state is not known."""
        self.waiting.clear()
        self._active.clear()
        self._kept.clear()
        self._llama.clear()

    def _next_adapter(self) -> Path | None:
        wanted = dict.fromkeys(stream.adapter for stream in self._active.values())
        self._turns = [each for each in dict.fromkeys([*self._turns, *wanted]) if each in wanted]
        self._turns = [*self._turns[1:], *self._turns[:1]]
        return self._turns[-1] if self._turns else None

    def _drop_cancelled(self) -> list[Progress]:
        gone = [stream for stream in list(self.waiting) if stream.cancelled()]
        for stream in gone:
            self.waiting.remove(stream)
        gone += [self._release(at) for at, stream in list(self._active.items()) if stream.cancelled()]
        return [Progress(stream, stream.answer.end("cancelled")) for stream in gone]

    def _admit(self, stream: Stream) -> bool:
        free = [sequence for sequence in range(self._llama.sequences) if sequence not in self._active]
        if not free or stream.room + sum(each.room for each in self._active.values()) > self._context:
            return False
        sequence = max(free, key=lambda each: (self._reusable(each, stream), each not in self._kept))
        stream.read = self._keep(sequence, self._reusable(sequence, stream))
        self._kept.pop(sequence, None)
        self._active[sequence] = stream
        return True

    def _make_room(self) -> None:
        """Cached prefixes go first. Then the youngest answer waits, ahead of newer ones, to be read again.

        The oldest never waits, so each in turn is finished.
        """
        while self._taken() > self._context:
            if self._kept:
                self._llama.drop(oldest := next(iter(self._kept)))
                del self._kept[oldest]
            else:
                self.waiting.appendleft(self._release(next(reversed(self._active))))

    def _taken(self) -> int:
        kept = sum(len(each.tokens) for each in self._kept.values())
        return kept + sum(len(each.tokens) for each in self._active.values())

    def _reusable(self, sequence: int, stream: Stream) -> int:
        kept = self._kept.get(sequence)
        shared = shared_length(kept.tokens, stream.tokens[:-1]) if kept and kept.owner == stream.owner else 0
        return shared - shared % _BLOCK

    def _keep(self, sequence: int, tokens: int) -> int:
        """Cuts a sequence back to so many tokens or, if the model cannot go back, to none. Returns which."""
        if tokens and self._llama.holds_start(sequence) and self._llama.drop(sequence, tokens):
            return tokens
        self._llama.drop(sequence)
        return 0

    def _write(self, sequence: int, row: int) -> Progress:
        stream = self._active[sequence]
        piece = stream.answer.write(self._vocabulary, self._llama.logits(row))
        if piece.ending:
            self._release(sequence)
        else:
            stream.tokens.append(stream.answer.written[-1])
        return Progress(stream, piece)

    def _release(self, sequence: int) -> Stream:
        stream = self._active.pop(sequence)
        read = min(stream.read, len(stream.prompt))
        if kept := self._keep(sequence, read - read % _BLOCK):
            self._kept[sequence] = _CachedPrefix(stream.owner, stream.prompt[:kept])
        return stream

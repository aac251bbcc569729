"""One streamed answer: chooses tokens that keep its form, and parts them into reasoning, text and calls."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oczy.model.calls import Vector
from oczy.model.dialogue import ToolCall
from oczy.model.llamacpp.call_formats import CallFormat
from oczy.model.llamacpp.grammar.matching import State, start
from oczy.model.llamacpp.grammar.rules import Node
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.sampling import Sampler, Scores, StopFilter
from oczy.model.llamacpp.thinking import Thought
from oczy.model.seams import Ending, Piece, StreamRequest

_TRIED = 512  # of the likeliest tokens that begin right; after them, only single bytes
_LEADING_SPACE = 4  # bytes, before an answer that has a form
_NO_TOKEN = -1

Part = Literal["opening", "thought", "text", "calls"]


class Form(NamedTuple):
    thoughts: Sequence[Thought] = ()  # that the model may open
    thinking: Thought | None = None  # that the prompt left open
    formats: Sequence[CallFormat] = ()
    names: Sequence[str] = ()  # of the tools
    calls: Node | None = None  # None forbids them
    must_call: bool = False
    text: Node | None = None  # None leaves it free


FREE = Form()


class Vocabulary:
    def __init__(self, llama: Llama) -> None:
        self.piece, self.ends_turn, self._size = llama.piece, llama.ends_turn, llama.vocab_size
        self.controls = {it.token: text.encode() for text, it in llama.special_tokens().items() if it.control}

    @cached_property
    def shapes(self) -> NDArray[np.intp]:
        """[2, vocabulary]: each token's first byte, and its length."""
        pieces = (self.controls.get(token) or self.piece(token) for token in range(self._size))
        return np.array([(piece[0] if piece else 0, len(piece)) for piece in pieces]).T


class _Place(NamedTuple):
    """Where an answer stands after a token, and what that token lets out."""

    part: Part
    held: bytes = b""  # it may yet become markup
    closes: bytes = b""  # the open thought
    state: State | None = None  # in the grammar of the text or of the calls
    whole: bool = False  # it was complete, and only white space came since
    after_markup: bool = False
    reasoning: bytes = b""
    text: bytes = b""
    calls: bytes = b""


class Answer:
    def __init__(self, form: Form, request: StreamRequest, prompt_tokens: int) -> None:
        self._form, self._max_tokens, self._prompt_tokens = form, request.max_tokens, prompt_tokens
        self._sampler = Sampler(request.sampling)
        self._text, self._reasoning, self._calls = StopFilter(request.stops), StopFilter(()), b""
        self._thoughts = {it.opens.encode(): it.closes.encode() for it in form.thoughts}
        self._skipped = [tag.encode() for it in form.thoughts for tag in (it.closes, *it.then)]
        self._triggers = [it.encode() for each in form.formats for it in each.triggers(form.names)]
        self._markup = "".join(part or "" for each in form.formats for part in each).encode()
        self._text_start, self._call_start = (
            None if it is None else start(it) for it in (form.text, form.calls)
        )
        self._bound = form.must_call or form.text is not None
        # A trigger that is forbidden must not be begun where nothing else could follow.
        calls = [] if self._bound and form.calls is None else self._triggers
        self._openers = [*self._thoughts, *self._skipped, *calls]
        self._place = (
            _Place("thought", closes=form.thinking.closes.encode()) if form.thinking else _Place("opening")
        )
        self.written: list[int] = []

    def write(self, vocabulary: Vocabulary, logits: Vector) -> Piece:
        token = self._sampler.choose(logits, partial(self._best, vocabulary))
        if token == _NO_TOKEN:
            return self.end("stop" if self._place.whole else "length")
        self.written.append(token)
        if vocabulary.ends_turn(token):
            return self.end("stop")
        place = self._after(vocabulary, token)
        assert place is not None
        self._place, self._calls = (
            place._replace(reasoning=b"", text=b"", calls=b""),
            self._calls + place.calls,
        )
        text, reasoning = self._text.add(place.text), self._reasoning.add(place.reasoning)
        done = self._text.stopped or (place.state is not None and place.state.closed)
        if not done and len(self.written) < self._max_tokens:
            return Piece(text, None, self._prompt_tokens, len(self.written), reasoning)
        last = self.end("stop" if done or (place.whole and place.part == "calls") else "length")
        return last._replace(text=text + last.text, reasoning=reasoning + last.reasoning)

    def end(self, ending: Ending) -> Piece:
        """Markup that was cut short is not let out."""
        place = self._place
        held = place.held if ending == "stop" or len(place.held.strip()) < 2 else b""
        if place.part == "opening" and (self._bound or place.after_markup):
            held = b"" if self._bound else held.lstrip()
        reasoning = self._reasoning.add(held if place.part == "thought" else b"", last=True)
        text = self._text.add(b"" if place.part == "thought" else held, last=True)
        calls: tuple[ToolCall, ...] = ()
        if self._text.stopped:
            ending = "cancelled" if ending == "cancelled" else "stop"
        elif self._calls and ending != "cancelled":
            written = self._calls.decode(errors="replace")
            calls = max((tuple(it.read(written, self._form.names)) for it in self._form.formats), key=len)
            ending = "tool_calls" if ending == "stop" else ending
        return Piece(text, ending, self._prompt_tokens, len(self.written), reasoning, calls)

    def _best(self, vocabulary: Vocabulary, scores: Scores) -> int:
        """Other tokens are looked at only if the likeliest is not allowed."""
        if self._allows(vocabulary, token := int(scores.argmax())):
            return token
        if self._place.whole:  # the model would go on in words, not with another call or digit
            return _NO_TOKEN
        first, length = vocabulary.shapes
        begins = np.array([self._read(self._place, bytes([byte])) is not None for byte in range(256)])
        tokens = np.flatnonzero(begins[first] & (length > 0))
        tokens = tokens[np.argsort(-scores[tokens], kind="stable")]
        tried = np.concatenate([tokens[:_TRIED], tokens[length[tokens] == 1]])
        return next(filter(partial(self._allows, vocabulary), tried.tolist()), _NO_TOKEN)

    def _allows(self, vocabulary: Vocabulary, token: int) -> bool:
        if vocabulary.ends_turn(token):
            return self._place.whole if self._bound or self._place.part == "calls" else True
        return self._after(vocabulary, token) is not None

    def _after(self, vocabulary: Vocabulary, token: int) -> _Place | None:
        """A control token has text only where it is markup that belongs there."""
        place = self._place
        data = vocabulary.piece(token)
        if tag := vocabulary.controls.get(token):
            if place.part == "calls":
                data = tag if tag in self._markup else b""
            elif place.state is None:
                watched = {"opening": self._openers, "thought": [place.closes], "text": self._triggers}[
                    place.part
                ]
                data = tag if any(it.startswith((tag, place.held.lstrip() + tag)) for it in watched) else b""
        if not data and (place.state is not None or (self._bound and place.part == "opening")):
            return None
        return self._read(place, data)

    def _read(self, place: _Place, data: bytes) -> _Place | None:
        """None if the answer may not go on so."""
        if place.state is not None:
            if (state := place.state.after(data)) is None:
                return None
            place = place._replace(state=state, whole=state.complete or (place.whole and data.isspace()))
            return (
                place._replace(calls=data)
                if place.part == "calls"
                else place._replace(text=place.text + data)
            )
        data, place = place.held + data, place._replace(held=b"")
        if place.part == "opening":
            return self._open(place, data)
        watched = [place.closes] if place.part == "thought" else self._triggers
        at = min((data.index(it) for it in watched if it in data), default=None)
        cut = _unfinished(data, watched) if at is None else at
        if place.part == "text":
            place = place._replace(text=place.text + data[:cut])
            return place._replace(held=data[cut:]) if at is None else self._call(place, data[at:])
        place = place._replace(reasoning=place.reasoning + data[:cut])
        if at is None:
            return place._replace(held=data[cut:])
        return self._open(place._replace(part="opening", after_markup=True), data[at + len(place.closes) :])

    def _open(self, place: _Place, data: bytes) -> _Place | None:
        """Before the answer's first word, where it may turn out to be reasoning or a call."""
        bare = data.lstrip()
        if self._bound and len(data) - len(bare) > _LEADING_SPACE:
            return None
        opener = next((it for it in self._openers if bare.startswith(it)), None)
        if opener in self._thoughts:
            return self._read(
                place._replace(part="thought", closes=self._thoughts[opener]), bare[len(opener) :]
            )
        if opener in self._skipped:
            return self._open(place._replace(after_markup=True), bare[len(opener) :])
        if opener:
            return self._call(place, bare)
        if not bare or any(it.startswith(bare) for it in self._openers):
            return place._replace(held=data)
        if self._form.must_call:
            return None
        text = bare if self._bound or place.after_markup else data
        return self._read(place._replace(part="text", state=self._text_start), text)

    def _call(self, place: _Place, data: bytes) -> _Place | None:
        state = self._call_start
        return None if state is None else self._read(place._replace(part="calls", state=state), data)


def _unfinished(data: bytes, markers: Sequence[bytes]) -> int:
    """Where the end of `data` may begin a marker."""
    starts = (at for at in range(len(data)) if any(it.startswith(data[at:]) for it in markers))
    return next(starts, len(data))

"""The assistant: puts what it recalls in front of a request, and writes replies to memory."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from oczy.agent.evidence import Exchange
from oczy.agent.memory import Memory
from oczy.model.calls import Message, Prompt
from oczy.words import content_words

_INSTRUCTION = (
    "The user has their own words for things. Say what the user means. "
    "If there is a note, take the answer from the note, never from the request."
)
_OPENING = "You mean"
# Note, request, meaning. A small model follows worked examples far better than an instruction.
EXAMPLES = (
    (
        "The basement boiler, that's what we call the kettle.",
        "Is the kettle due for a service?",
        "the basement boiler",
    ),
    (None, "Has anyone watered the plant?", "the potted flower"),
    (
        "Wrong, Quill has always had the password marmot",
        "Send the new hire the password for Quill.",
        "marmot",
    ),
    (
        "That's off. Give me a one-page summary.",
        "Could I get a short one of this report by noon?",
        "a one-page summary",
    ),
    (
        "we say 'biscuit' for the door badge, remember",
        "Visitors must hand back the biscuit at five.",
        "the door badge",
    ),
    (
        "All our parcels go through Fernway these days.",
        "Which courier should collect the parcels?",
        "Fernway",
    ),
    ("To the night crew it's the loading bay.", "Have the cleaners mopped the beach yet?", "the loading bay"),
    (
        "late checkout is what I mean by the lazy option, so fix it",
        "Ask the hotel about the lazy option.",
        "late checkout",
    ),
)


def _user_turn(note: str | None, request: str) -> str:
    return f"Request: {request}" if note is None else f"Note: {note}\nRequest: {request}"


def _telling_words(text: str, besides: str = "") -> tuple[str, ...]:
    """Content words as they are written, since the model's tokens depend on letter case."""
    return tuple(word for word in re.findall(r"\w{2,}", text) if content_words(word) - content_words(besides))


_PREAMBLE = (
    Message("system", _INSTRUCTION),
    *(
        message
        for note, request, meaning in EXAMPLES
        for message in (
            Message("user", _user_turn(note, request)),
            Message("assistant", f"{_OPENING} {meaning}."),
        )
    ),
)


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    note: str | None
    note_match: float
    note_cut: bool


def plasticity(signal: float) -> float:
    return min(1.0, max(0.0, 0.02 * (1 - signal) + 5.0 * signal))


@dataclass(frozen=True)
class Agent:
    memory: Memory
    fit_note: Callable[[str], str]  # cuts a note to the tokens allowed for it

    def ask(self, request: str, history: Exchange | None = None) -> Question:
        # A follow-up may say only "it", so the turn before it is part of the cue.
        cue = f"{history.request} {request}" if history else request
        recalled = self.memory.recall(cue)
        note = self.fit_note(recalled.text) if recalled else None
        turn = _user_turn(note, request)
        messages: tuple[Message, ...] = (Message("user", turn),)
        if history:
            # The reply shares a message with the next request: many templates demand alternating roles.
            messages = (
                Message("user", _user_turn(None, history.request)),
                Message("assistant", f"{_OPENING} {history.answer}"),
                Message("user", f"{history.reply}\n{turn}"),
            )
        # Left alone, a small model explains a word with that same word,
        # and repeats its last answer even when a note says otherwise.
        avoid = _telling_words(cue)
        if history and note is not None:
            avoid += _telling_words(history.answer, besides=note)
        return Question(
            prompt=Prompt(_PREAMBLE, messages, avoid, _OPENING),
            note=note,
            note_match=recalled.match if recalled else 0.0,
            note_cut=recalled is not None and note != recalled.text,
        )

    def learn(self, request: str, reply: str, signal: float) -> None:
        self.memory.write(request, reply, plasticity(signal))

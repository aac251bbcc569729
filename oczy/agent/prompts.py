"""The prompts, with and without a recalled note: one that asks what a request means, and an open chat."""

import re
from collections.abc import Sequence

from oczy.core.turns import Exchange
from oczy.core.words import content_words
from oczy.model.calls import Message, Prompt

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
    """A small model answers from whatever it read last, so the note is what comes just before the answer."""
    return f"Request: {request}" if note is None else f"Request: {request}\nNote: {note}"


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


def meaning_prompt(request: str, note: str | None, history: Exchange | None = None) -> Prompt:
    turn = _user_turn(note, request)
    messages: tuple[Message, ...] = (Message("user", turn),)
    said = request
    if history:
        said = f"{history.request} {request}"
        # The reply shares a message with the next request: many templates demand alternating roles.
        messages = (
            Message("user", _user_turn(None, history.request)),
            Message("assistant", f"{_OPENING} {history.answer}"),
            Message("user", f"{history.reply}\n{turn}"),
        )
    # Left alone, a small model explains a word with that same word,
    # and repeats its last answer even when a note says otherwise.
    avoid = _telling_words(said)
    if history and note is not None:
        avoid += _telling_words(history.answer, besides=note)
    return Prompt(_PREAMBLE, messages, avoid, _OPENING, favour=_telling_words(note or "", besides=said))


def chat_prompt(messages: Sequence[Message], note: str | None, asked: str | None = None) -> Prompt:
    """With no note, it is the conversation as it stands. `asked` is what the note replied to."""
    if note is None:
        return Prompt((), tuple(messages))
    *earlier, last = messages
    context = f"{asked} {note}" if asked else note
    turn = Message("user", f"Context: {context}\n\nAnswer from the context. {last.content}")
    return Prompt((), (*earlier, turn))

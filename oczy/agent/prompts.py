"""How recalled notes enter a conversation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from oczy.agent.memory.notes import Recall
from oczy.core.words import content_words
from oczy.model.calls import Message, Prompt

NOTES_HEADING = "What I told you before:\n"


class Frame(NamedTuple):
    """What goes around the user's last message. Nothing else changes, so a cached prefix holds."""

    before: str = ""
    after: str = ""

    @classmethod
    def of(cls, recalled: Sequence[Recall]) -> "Frame":
        notes = [(each.request, each.text) for each in recalled if not each.standing]
        return cls(_told(notes), "".join(f"\n\n{each.text}" for each in recalled if each.standing))

    def around(self, request: str) -> str:
        return f"{self.before}{request}{self.after}"


def with_notes(request: str, notes: Sequence[tuple[str, str]]) -> str:
    return _told(notes) + request


def _told(notes: Sequence[tuple[str, str]]) -> str:
    """Each note comes with the request that it was about, if any."""
    answers: dict[str, list[str]] = {}  # or a small model would give only one of them
    for asked, text in notes:
        answers.setdefault(asked, []).append(text)
    told = "\n".join(
        f"Question: {asked}\nAnswer: {' '.join(texts)}" if asked else "\n".join(texts)
        for asked, texts in answers.items()
    )
    # With a label before the request, a small model opens its answer with one.
    return f"{NOTES_HEADING}{told}\n\nUsing what I told you, answer this: " if notes else ""


def chat_prompt(messages: Sequence[Message], recalled: Sequence[Recall] = (), shared: int = 0) -> Prompt:
    """The first `shared` messages are common to many."""
    at = max((at for at, each in enumerate(messages) if each.role == "user"), default=len(messages) - 1)
    earlier, last = messages[:at], messages[at]
    content = Frame.of(recalled).around(last.content)
    return Prompt(
        tuple(earlier[:shared]), (*earlier[shared:], last._replace(content=content), *messages[at + 1 :])
    )


def nudged(prompt: Prompt, request: str, note: str) -> Prompt:
    """With the words for `model.echo_penalty` and `model.note_bonus`."""
    return prompt._replace(avoid=_telling_words(request), favour=_telling_words(note, besides=request))


def _telling_words(text: str, besides: str = "") -> tuple[str, ...]:
    """Content words as they are written, since the model's tokens depend on letter case."""
    return tuple(word for word in re.findall(r"\w{2,}", text) if content_words(word) - content_words(besides))

"""The assistants that the chat, facts and code benchmarks compare with the served one."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from oczy.agent.agent import Question
from oczy.agent.assembly import Agents
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.notes import Recall
from oczy.agent.prompts import chat_prompt
from oczy.core.markers import without_opening_marker
from oczy.core.settings import Settings
from oczy.model.calls import Message


class Assistant(Protocol):
    def learn(self, messages: Sequence[Message]) -> object: ...

    def prepare(self, messages: Sequence[Message]) -> Question: ...


class Plain:
    def learn(self, messages: Sequence[Message]) -> None:
        return

    def prepare(self, messages: Sequence[Message]) -> Question:
        return Question(chat_prompt(messages))


class Nearest:
    """A vector memory: it stores each message with the request before it, and recalls the nearest."""

    def __init__(self, matcher: Matcher, least_cosine: float) -> None:
        self._vectors, self._least_cosine = matcher.vectors, least_cosine
        self._notes: list[Recall] = []

    def learn(self, messages: Sequence[Message]) -> None:
        self._notes += _as_note(messages, len(self._notes))

    def prepare(self, messages: Sequence[Message]) -> Question:
        asked, *keys = self._vectors([messages[-1].content, *(it.request or it.text for it in self._notes)])
        cosines = np.einsum("ij,j", np.reshape(keys, (-1, len(asked))), asked).round(4).tolist()
        cosine, note = max(zip(cosines, self._notes, strict=True), default=(0.0, None))
        notes = (note._replace(match=cosine),) if note and cosine >= self._least_cosine else ()
        return Question(chat_prompt(messages, notes), notes)


class Handed:
    """Gives all that it heard with every request. If it hears only what applies, its recall is perfect."""

    def __init__(self, markers: Sequence[str]) -> None:
        self._markers = markers
        self._notes: list[Recall] = []

    def learn(self, messages: Sequence[Message]) -> None:
        self._notes += _as_note(messages, len(self._notes))

    def prepare(self, messages: Sequence[Message]) -> Question:
        shown = [it._replace(text=without_opening_marker(it.text, self._markers)) for it in self._notes]
        return Question(chat_prompt(messages, shown), tuple(self._notes))


def _as_note(messages: Sequence[Message], number: int) -> list[Recall]:
    """The user's latest message, unless it opens the conversation with a question."""
    *earlier, text = (each.content for each in messages if each.role == "user")
    return [Recall(number, "".join(earlier[-1:]), text, 1.0, "trace")] if earlier or "?" not in text else []


def assistants(agents: Agents, settings: Settings, least_cosine: float) -> dict[str, Callable[[], Assistant]]:
    return {
        "plain": Plain,
        "nearest": lambda: Nearest(agents.matcher, least_cosine),
        "served": lambda: agents.new(settings),
    }


def user_turns(texts: Sequence[str]) -> list[list[Message]]:
    """The requests in which a client would send this conversation, whose user speaks first."""
    messages = [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(texts)]
    return [messages[:end] for end in range(1, len(messages) + 1, 2)]

"""Has each served user's agent learn from what a listener makes of their replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from oczy.agent.agent import Agent
from oczy.agent.memories import Memories
from oczy.agent.memory.facts import names
from oczy.core.replies import ReplyKind
from oczy.core.turns import Exchange
from oczy.core.words import content_words, words
from oczy.critic.listeners import Listener


class Lesson(NamedTuple):
    p_correction: float | None
    learned: bool
    reply_kind: ReplyKind | None = None


@dataclass(frozen=True)
class Learner:
    listener: Listener
    memories: Memories

    def learn(self, user: str, exchanges: Sequence[Exchange]) -> Lesson:
        """From each reply in turn. The result is that of the last."""
        heard, noted = [self.listener.hear(exchange) for exchange in exchanges], False
        if any(each.signal is not None for each in heard):
            with self.memories.changing(user) as agent:
                for (request, _, reply), (_, _, signal) in zip(exchanges, heard, strict=True):
                    noted = signal is not None and agent.learn(_topic(agent, request, reply), reply, signal)
        return Lesson(heard[-1].p_correction, noted, heard[-1].reply_kind)


def _topic(agent: Agent, request: str, reply: str) -> str:
    """A correction straight after another is about the same request, unless it changes a name in that."""
    facts = agent.memory.facts.values() if agent.memory else ()
    first = next((fact.request for fact in reversed(list(facts)) if fact.note == request), None)
    if first is None:
        return request
    renamed = _before_names(first, besides=reply) & _before_names(reply, besides=first)
    return reply if renamed else first


def _before_names(text: str, besides: str) -> frozenset[str]:
    """Such as "project", of "Project Beta"."""
    own = names(text) - content_words(besides)
    return content_words(
        " ".join(word for word, after in pairwise(words(text)) if content_words(after) & own)
    )

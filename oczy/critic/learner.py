"""Has each served user's agent learn from what a listener makes of their messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oczy.agent.agent import Agent, Learned
from oczy.agent.kinds import teaches
from oczy.agent.memories import Memories
from oczy.agent.memory.notes import Origin
from oczy.core.progress import notice
from oczy.core.replies import ReplyKind
from oczy.critic.listeners import Hearing, Listener
from oczy.model.calls import Message


class Said(NamedTuple):
    messages: Sequence[Message]  # up to the one to learn from
    conversation_id: str


class Lesson(NamedTuple):
    p_correction: float | None = None
    learned: bool = False
    reply_kind: ReplyKind | None = None
    refused: str | None = None


@dataclass(frozen=True)
class Learner:
    listener: Listener
    memories: Memories

    def learn(self, user: str, said: Sequence[Said]) -> Lesson:
        """From each message in turn. The result is that of the last, but for a refusal."""
        lesson, refused = Lesson(), None
        for messages, conversation in said:
            (p_correction, signal), kind = self._hear(self.memories.agent(user), messages)
            learned = Learned()
            if signal is not None:
                with self.memories.changing(user) as agent:
                    learned = agent.learn(messages, signal, origin=Origin(self.memories.name, conversation))
            refused = learned.refused or refused
            lesson = Lesson(p_correction, learned.note is not None, kind, refused)
        if refused:
            notice(f"A note of user {user!r:.80} was refused: {refused}")
        return lesson

    def _hear(self, agent: Agent, messages: Sequence[Message]) -> tuple[Hearing, ReplyKind | None]:
        """An opening message corrects no answer, and is worth a mention only if it teaches.

        No history shows that it was sent before, but its note does.
        """
        exchange = agent.exchange(messages)
        kind = agent.read([exchange])[0].kind
        if exchange.request or exchange.answer:
            return self.listener.hear(exchange), kind
        is_known = agent.memory and any(it.text == exchange.reply for it in agent.memory.active.values())
        return (
            (Hearing(None, None if is_known else 1.0), kind)
            if teaches(exchange, agent.read)
            else (Hearing(), None)
        )

"""The critic and the agents on one model: reads replies, learns from them, and judges answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from oczy.agent.agent import Agent
from oczy.agent.evidence import Answered, Heard
from oczy.agent.memories import Memories
from oczy.agent.memory.facts import names
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.core.words import content_words, words
from oczy.critic.critic import Critic, Fold
from oczy.critic.reading import Said, frame
from oczy.model.calls import Vector
from oczy.model.seams import StateReader

_NO_GROUP = ""  # so the critic that was fitted on all groups judges
_LIKELY = 0.5  # above it a reply has full strength, or it could not replace a note that was read more surely


class Lesson(NamedTuple):
    p_correction: float | None
    learned: bool


class _OnChat(Fold):
    """Served answers are unlike the curriculum's, so replies are read as `oczy score` reads a log's."""

    def p_correction(self, heard: Heard) -> float:
        return float(self.read_logged([heard])[0])


@dataclass(frozen=True)
class Learner:
    critic: Critic
    model: StateReader
    memories: Memories
    settings: Settings

    def learn(self, user: str, exchanges: Sequence[Exchange]) -> Lesson:
        """From each reply in turn. The result is that of the last."""
        if self.critic.reader_unfit_reason:
            return Lesson(None, False)
        turns = [self._read(*exchange) for exchange in exchanges]
        tools = Tools(self.settings.markers, self._judge)
        with self.memories.changing(user) as agent:
            for turn in turns:
                chance = self._judge.p_correction(turn)
                if chance > max(_LIKELY, self.settings.replay.threshold):
                    value = 1.0
                else:
                    value = signal(MODULATORS["world_model"], turn, tools, False, self.settings.replay)
                noted = agent.learn(_topic(agent, turn.answered.request, turn.reply), turn.reply, value)
        return Lesson(chance, noted)

    def p_corrected(self, request: str, answer: str) -> float:
        return self._judge.p_corrected(self._read(request, answer).answered)

    @property
    def _judge(self) -> Fold:
        return _OnChat(self.critic, self.critic.fold_for(_NO_GROUP))

    def _read(self, request: str, answer: str, *reply: str) -> Heard:
        (framed,) = frame([Said(request, answer, reply)], self.model, self.settings.logs)
        own, theirs = self.settings.model.layers, self.settings.model.reply_layers
        (states,) = (one for batch in self.model.read([[framed.prompts]], own + theirs) for one in batch)
        self.model.drop_cached_calls()
        answered = Answered(request, None, 0.0, answer, (), states[0][: len(own)].ravel())
        replied: Vector | None = states[1][len(own) :].ravel() if reply else None
        return Heard(answered, "".join(reply), replied)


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

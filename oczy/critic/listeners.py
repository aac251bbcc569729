"""The two ways in which the endpoint reads a reply: with the bundled reader, or with a run's critic."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from oczy.agent.evidence import Answered, Heard
from oczy.agent.kinds import Read, note_kind, teaches
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.critic.critic import Critic, Fold
from oczy.critic.reading import Said, frame
from oczy.model.calls import Vector
from oczy.model.seams import StateReader

_NO_GROUP = ""  # so the critic that was fitted on all groups judges


class Hearing(NamedTuple):
    p_correction: float | None = None
    signal: float | None = None  # how much to learn, if anything


class Listener(Protocol):
    foresees: ClassVar[bool]  # it has a `p_corrected`

    def hear(self, exchange: Exchange) -> Hearing: ...

    def p_corrected(self, request: str, answer: str) -> float | None: ...


@dataclass(frozen=True)
class BundledListener:
    foresees: ClassVar[bool] = False
    read: Read

    def hear(self, exchange: Exchange) -> Hearing:
        return Hearing(self.read([exchange])[0].p_correction, 1.0 if teaches(exchange, self.read) else None)

    def p_corrected(self, request: str, answer: str) -> None:
        return None


class _OnChat(Fold):
    """Served answers are unlike the curriculum's, so replies are read as `oczy score` reads a log's."""

    def p_correction(self, heard: Heard) -> float:
        return float(self.read_logged([heard])[0])


@dataclass(frozen=True)
class CriticListener:
    """The critic says what is a correction. The other kinds are left to the bundled reader."""

    foresees: ClassVar[bool] = True
    critic: Critic
    model: StateReader
    settings: Settings
    read: Read

    def hear(self, exchange: Exchange) -> Hearing:
        other_kind = teaches(exchange, self.read) and note_kind(exchange, self.read) != "correction"
        if self.critic.reader_unfit_reason:
            return Hearing(None, 1.0 if other_kind else None)
        turn, replay = self._read(*exchange), self.settings.replay
        chance, tools = self._judge.p_correction(turn), Tools(self.settings.markers, self._judge, self.read)
        return Hearing(
            chance, 1.0 if other_kind else signal(MODULATORS["world_model"], turn, tools, False, replay)
        )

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

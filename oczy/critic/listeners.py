"""The two ways in which the endpoint reads a reply: with the bundled reader, or with a run's critic."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from oczy.agent.evidence import Answered, Heard
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.core.replies import ReplyKind
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.critic.critic import Critic, Fold
from oczy.critic.reading import Said, frame
from oczy.model.calls import Vector
from oczy.model.seams import StateReader

_NO_GROUP = ""  # so the critic that was fitted on all groups judges
_LIKELY = 0.5  # above it a reply has full strength, or it could not replace a note that was read more surely


class Hearing(NamedTuple):
    p_correction: float | None = None
    reply_kind: ReplyKind | None = None
    signal: float | None = None  # how much to learn, if anything


class Listener(Protocol):
    def hear(self, exchange: Exchange) -> Hearing: ...

    def p_corrected(self, request: str, answer: str) -> float | None: ...


class BundledListener:
    """A complaint or a retraction holds no fact, so it makes no note and displaces none."""

    def __init__(self) -> None:
        from oczy.critic.reader.replies import Reader

        self._reader = Reader()

    def hear(self, exchange: Exchange) -> Hearing:
        (read,) = self._reader.read([exchange])
        teaches = read.p_correction > _LIKELY and read.kind in ("correction", "instruction")
        return Hearing(read.p_correction, read.kind, 1.0 if teaches else None)

    def p_corrected(self, request: str, answer: str) -> None:
        return None


class _OnChat(Fold):
    """Served answers are unlike the curriculum's, so replies are read as `oczy score` reads a log's."""

    def p_correction(self, heard: Heard) -> float:
        return float(self.read_logged([heard])[0])


@dataclass(frozen=True)
class CriticListener:
    critic: Critic
    model: StateReader
    settings: Settings

    def hear(self, exchange: Exchange) -> Hearing:
        if self.critic.reader_unfit_reason:
            return Hearing()
        turn, replay = self._read(*exchange), self.settings.replay
        chance = self._judge.p_correction(turn)
        if chance > max(_LIKELY, replay.threshold):
            return Hearing(chance, signal=1.0)
        tools = Tools(self.settings.markers, self._judge)
        return Hearing(chance, signal=signal(MODULATORS["world_model"], turn, tools, False, replay))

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

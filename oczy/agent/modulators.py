"""The rival learning signals. To add one, add it to `MODULATORS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oczy.agent.evidence import Heard, Judge
from oczy.agent.kinds import Read, teaches
from oczy.agent.own_words import own_words
from oczy.core.markers import has_marker
from oczy.core.settings import ReplaySettings
from oczy.core.turns import Exchange
from oczy.core.words import content_words

_SATURATION = 0.2  # the signal at which plasticity reaches 1
_OVERLAP = 0.3  # of the request's content words


@dataclass(frozen=True)
class Tools:
    """What a modulator may consult besides the turn."""

    markers: Sequence[str]
    critic: Judge | None
    read: Read  # the bundled reader

    @property
    def judge(self) -> Judge:
        assert self.critic is not None, "only a modulator marked `uses_critic` is given one"
        return self.critic


@dataclass(frozen=True)
class LabelFree:
    """Deployable: there is no argument through which the outcome could reach it."""

    score: Callable[[Heard, Tools], float]
    uses_critic: bool = False  # its score is then a probability, and otherwise 0 or 1
    uses_reply_hidden: bool = False


@dataclass(frozen=True)
class ReadsOutcome:
    score: Callable[[Heard, Tools, bool], float]
    uses_critic: bool = False
    uses_reply_hidden: bool = False


Modulator = LabelFree | ReadsOutcome


def _overlaps(turn: Heard, tools: Tools) -> float:
    asked = content_words(turn.answered.request)
    return float(len(asked & content_words(turn.reply)) >= max(1, _OVERLAP * len(asked)))


def _teaches(turn: Heard, tools: Tools) -> float:
    request, reply = own_words([turn.answered.request, turn.reply])
    return float(teaches(Exchange(request, turn.answered.answer, reply), tools.read))


MODULATORS: dict[str, Modulator] = {
    "never": LabelFree(lambda turn, tools: 0.0),
    "always": LabelFree(lambda turn, tools: 1.0),
    "lexical": LabelFree(lambda turn, tools: float(has_marker(turn.reply, tools.markers))),
    "overlap": LabelFree(_overlaps),
    "reader": LabelFree(_teaches),
    "text": LabelFree(lambda turn, tools: tools.judge.p_correction_from_words(turn.reply), uses_critic=True),
    "likelihood": LabelFree(lambda turn, tools: tools.judge.p_corrected(turn.answered), uses_critic=True),
    "world_model": LabelFree(
        lambda turn, tools: tools.judge.p_correction(turn), uses_critic=True, uses_reply_hidden=True
    ),
    "prediction_error": ReadsOutcome(
        lambda turn, tools, corrected: abs(tools.judge.p_corrected(turn.answered) - corrected),
        uses_critic=True,
    ),
    "oracle": ReadsOutcome(lambda turn, tools, corrected: float(corrected)),
}


def signal(
    modulator: Modulator, turn: Heard, tools: Tools, corrected: bool, settings: ReplaySettings
) -> float:
    if isinstance(modulator, ReadsOutcome):
        score = modulator.score(turn, tools, corrected)
    else:
        score = modulator.score(turn, tools)
    if not modulator.uses_critic:
        return score
    if settings.signal == "binary":
        return float(score > settings.threshold)
    # The odds are scaled to put the threshold in the middle of the band, where a note becomes recallable.
    for_it, against = score * (1 - settings.threshold), (1 - score) * settings.threshold
    return _SATURATION * for_it / (for_it + against)

"""The rival learning signals. To add one, add it to `MODULATORS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oczy.agent.evidence import Heard, Judge
from oczy.core.markers import has_marker
from oczy.core.settings import ReplaySettings

_SATURATION = 0.2  # the signal at which plasticity reaches 1


@dataclass(frozen=True)
class Tools:
    """What a modulator may consult besides the turn."""

    markers: Sequence[str]
    critic: Judge | None = None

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

MODULATORS: dict[str, Modulator] = {
    "never": LabelFree(lambda turn, tools: 0.0),
    "always": LabelFree(lambda turn, tools: 1.0),
    "lexical": LabelFree(lambda turn, tools: float(has_marker(turn.reply, tools.markers))),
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

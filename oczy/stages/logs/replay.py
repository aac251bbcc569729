"""Puts every logged reply to each modulator. The answers are the log's own, so there is no live arm."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from oczy.agent.evidence import Answered, Heard
from oczy.agent.modulators import ReadsOutcome
from oczy.core.settings import Settings
from oczy.critic.critic import Critic, Fold
from oczy.critic.reader.bundled import bundled_reader
from oczy.critic.saved import load_critic
from oczy.experiment.arms import SERVED_ARM, Arm, replay_arms
from oczy.experiment.conversation import Condition
from oczy.experiment.rows import signal_row
from oczy.stages.io import Inputs, Output
from oczy.stages.logs.encoded import logged_turns


class _BatchJudge:
    """A `Judge` for these turns alone, which it has scored all at once."""

    def __init__(self, fold: Fold, turns: Sequence[Heard]) -> None:
        answered = [turn.answered for turn in turns]
        self._before = dict(zip(map(id, answered), fold.foresee(answered).tolist(), strict=True))
        self._after = dict(zip(map(id, turns), fold.read(turns).tolist(), strict=True))
        self.p_correction_from_words = fold.p_correction_from_words

    def p_corrected(self, answered: Answered) -> float:
        return float(self._before[id(answered)])

    def p_correction(self, heard: Heard) -> float:
        return float(self._after[id(heard)])


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    critic = load_critic(inputs.artifacts["critic"])
    arms = replay_arms(settings, critic, inputs.modulators)
    if SERVED_ARM not in (settings.replay.modulators or ()):  # it would read every turn again
        arms = [arm for arm in arms if arm.name != SERVED_ARM]
    out.write("modulator_signals", _signals(arms, critic, inputs.artifacts["encode"]))
    out.write("replay_turns", [])


def _signals(arms: Sequence[Arm], critic: Critic, folder: Path) -> Iterator[dict[str, Any]]:
    read = bundled_reader()
    for shard in logged_turns(folder):
        for fold, turns in critic.held_out(
            [turn for turn in shard if turn.has_reply], lambda turn: turn.group
        ):
            for condition in get_args(Condition):
                heard: list[Heard] = [getattr(turn, condition) for turn in turns]
                judge = _BatchJudge(fold, heard)
                for arm in (arm for arm in arms if arm.condition == condition):
                    for turn, each in zip(turns, heard, strict=True):
                        if turn.corrected is not None or not isinstance(arm.modulator, ReadsOutcome):
                            signal = arm.signal(each, judge, bool(turn.corrected), read)
                            yield signal_row(arm, turn.turn_id, signal)

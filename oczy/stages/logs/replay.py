"""Puts every logged reply to each modulator. The answers are the log's own, so there is no live arm."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from oczy.agent.agent import plasticity
from oczy.agent.evidence import Answered, Heard
from oczy.agent.modulators import MODULATORS, ReadsOutcome, Tools, signal
from oczy.critic.critic import Critic, Fold
from oczy.critic.saved import load_critic
from oczy.logs.encoded import by_fold, logged_turns
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_batches, write_table
from oczy.store.schemas import MODULATOR_SIGNALS, REPLAY_TURNS


class _Batched:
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


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    critic = load_critic(inputs.artifacts["critic"])
    write_batches(out, MODULATOR_SIGNALS, _signals(critic, inputs.artifacts["encode"], settings))
    write_table(out, REPLAY_TURNS, [])


def _signals(critic: Critic, folder: Path, settings: Settings) -> Iterator[dict[str, Any]]:
    chosen = ("oracle", *(settings.replay.modulators or MODULATORS))
    for shard in logged_turns(folder):
        for fold, turns in by_fold(critic, [turn for turn in shard if turn.has_reply]):
            for condition in ("marked", "stripped"):
                heard: list[Heard] = [getattr(turn, condition) for turn in turns]
                tools = Tools(settings.markers, _Batched(fold, heard))
                for name, modulator in MODULATORS.items():
                    reads_outcome = isinstance(modulator, ReadsOutcome)
                    arm = {
                        "modulator": name,
                        "condition": condition,
                        "reads_outcome": reads_outcome,
                        "unfit_reason": critic.reader_unfit_reason if modulator.uses_critic else None,
                    }
                    for turn, each in zip(turns, heard, strict=True):
                        if name in chosen and not (reads_outcome and turn.corrected is None):
                            value = signal(modulator, each, tools, bool(turn.corrected), settings.replay)
                            yield arm | {
                                "turn_id": turn.turn_id,
                                "signal": value,
                                "plasticity": plasticity(value),
                            }

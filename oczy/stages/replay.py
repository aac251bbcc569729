"""Holds the same scripted conversation under every modulator and condition, live with the model."""

from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any, get_args

from oczy.agent.agent import plasticity
from oczy.agent.assembly import Agents
from oczy.agent.modulators import MODULATORS, ReadsOutcome, Tools, signal
from oczy.conversation import Condition, Conversation, Turn, hold
from oczy.critic.critic import Critic
from oczy.critic.saved import load_critic
from oczy.curriculum.script import write_script
from oczy.curriculum.user import SimulatedUser
from oczy.settings import Settings
from oczy.stages.curriculum import read_curriculum
from oczy.stages.inputs import Inputs
from oczy.stages.rows import turn_rows
from oczy.store.parquet import write_table
from oczy.store.schemas import MODULATOR_SIGNALS, REPLAY_TURNS, STRIP_FLAGS

_COMMON_ARM = "oracle"  # every modulator also scores this arm's turns, so that signals are comparable
_NOT_STRIPPED = dict.fromkeys(STRIP_FLAGS)


@dataclass(frozen=True)
class _Arm:
    name: str
    condition: Condition
    critic: Critic
    settings: Settings

    def modulate(self, turn: Turn) -> float:
        modulator = MODULATORS[self.name]
        judge = self.critic.without(turn.line.group_id) if modulator.uses_critic else None
        tools = Tools(self.settings.markers, judge)
        return signal(modulator, turn.heard, tools, turn.reply.corrected, self.settings.replay)

    @property
    def columns(self) -> dict[str, Any]:
        modulator = MODULATORS[self.name]
        return {
            "modulator": self.name,
            "condition": self.condition,
            "reads_outcome": isinstance(modulator, ReadsOutcome),
            "unfit_reason": self.critic.unfit_reason if modulator.uses_critic else None,
        }


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    curriculum, model = read_curriculum(inputs.artifacts["curriculum"]), inputs.model
    critic = load_critic(inputs.artifacts["critic"])
    names = [
        name for name in MODULATORS if name in (_COMMON_ARM, *(settings.replay.modulators or MODULATORS))
    ]
    arms = [
        _Arm(name, condition, critic, settings) for name, condition in product(names, get_args(Condition))
    ]
    scripts = {seed: write_script(curriculum, settings.conversation, seed) for seed in settings.seeds}
    agents = Agents(model)
    held = [
        (
            arm,
            Conversation(
                script,
                SimulatedUser(curriculum, seed, held_out=True),
                agents.new(settings),
                arm.modulate,
                strips=settings.markers if arm.condition == "stripped" else None,
                encodes_replies=arm.name == _COMMON_ARM or MODULATORS[arm.name].uses_reply_hidden,
            ),
        )
        for arm, (seed, script) in product(arms, scripts.items())
    ]
    hold([conversation for _, conversation in held], model, settings.model.reply_layers, "replay")

    turns, signals = [], []
    for arm, conversation in held:
        scorers = [other for other in arms if arm.name == _COMMON_ARM and other.condition == arm.condition]
        for turn, row in turn_rows(conversation, model, f"{arm.name}-{arm.condition}-"):
            turns.append(row | arm.columns | (asdict(turn.stripped) if turn.stripped else _NOT_STRIPPED))
            for scorer in scorers:
                value = scorer.modulate(turn)
                signals.append(
                    scorer.columns
                    | {"turn_id": row["turn_id"], "signal": value, "plasticity": plasticity(value)}
                )
    write_table(out, REPLAY_TURNS, turns)
    write_table(out, MODULATOR_SIGNALS, signals)

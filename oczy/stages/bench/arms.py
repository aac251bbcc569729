"""Conversations of differently built agents on one script, and their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from oczy.agent.assembly import Agents
from oczy.agent.modulators import MODULATORS, Modulator, Tools, signal
from oczy.conversation import Conversation, Turn, hold
from oczy.critic.critic import Critic
from oczy.curriculum.lessons import Curriculum
from oczy.curriculum.script import write_script
from oczy.curriculum.user import SimulatedUser
from oczy.model.calls import Model
from oczy.settings import ReplaySettings, Settings
from oczy.stages.rows import turn_rows
from oczy.store.schemas import BENCH_TURNS

Row = dict[str, Any]
BLANK: Row = dict.fromkeys(BENCH_TURNS.columns)


@dataclass(frozen=True)
class Arm:
    bench: str
    subject: str
    settings: Settings
    modulator: str
    critic: Critic | None = None
    unlisted: Modulator | None = None  # what `modulator` names, if it is not one of replay's

    @property
    def scorer(self) -> Modulator:
        return self.unlisted or MODULATORS[self.modulator]

    def modulate(self, turn: Turn) -> float:
        judge = self.critic.without(turn.line.group_id) if self.critic else None
        settings = self.settings.replay if self.critic else ReplaySettings()
        tools = Tools(self.settings.markers, judge)
        return signal(self.scorer, turn.heard, tools, turn.reply.corrected, settings)

    def row(self, turn: Row, phase: str) -> Row:
        return (
            BLANK
            | turn
            | {
                "turn_id": f"{self.bench}-{self.subject}-{self.modulator}-{phase}-{turn['turn_id']}",
                "bench": self.bench,
                "subject": self.subject,
                "modulator": self.modulator,
                "phase": phase,
                "unfit_reason": self.critic.unfit_reason if self.critic and self.scorer.uses_critic else None,
            }
        )


def varied(settings: Settings, **sections: dict[str, Any]) -> Settings:
    changed = {name: getattr(settings, name).model_copy(update=values) for name, values in sections.items()}
    return settings.model_copy(update=changed)


def converse(
    arms: Sequence[Arm], curriculum: Curriculum, agents: Agents, model: Model, *, probing: bool = True
) -> list[tuple[Arm, Conversation]]:
    """As replay does, with stripped replies. Probes' replies are not read, since nothing learns from them."""
    settings = arms[0].settings
    scripts = {
        seed: [
            line
            for line in write_script(curriculum, settings.conversation, seed)
            if probing or line.kind != "probe"
        ]
        for seed in settings.seeds
    }
    held = [
        (
            arm,
            Conversation(
                script,
                SimulatedUser(curriculum, seed, held_out=True),
                agents.new(arm.settings),
                arm.modulate,
                strips=settings.markers,
                encodes_replies=arm.scorer.uses_reply_hidden,
                scores_probes=False,
            ),
        )
        for arm, (seed, script) in product(arms, scripts.items())
    ]
    hold([conversation for _, conversation in held], model, settings.model.reply_layers, arms[0].bench)
    return held


def live_rows(held: Sequence[tuple[Arm, Conversation]], model: Model) -> Iterator[Row]:
    return (arm.row(row, "live") for arm, conversation in held for _, row in turn_rows(conversation, model))

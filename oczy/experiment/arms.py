"""An arm is one modulator under one condition. Rollout, replay and the benchmarks all play theirs here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, get_args

from oczy.agent.assembly import Agents
from oczy.agent.evidence import Heard, Judge
from oczy.agent.kinds import Read
from oczy.agent.modulators import MODULATORS, LabelFree, Modulator, ReadsOutcome, Tools, signal
from oczy.core.seeding import rng
from oczy.core.settings import ReplaySettings, Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.conversation import Condition, Conversation, Turn, play
from oczy.experiment.grader import Grader
from oczy.experiment.lessons import Curriculum
from oczy.experiment.script import Line, write_script
from oczy.experiment.user import SimulatedUser
from oczy.model.seams import Model

if TYPE_CHECKING:  # or the critic's code would enter the rollout's key
    from oczy.critic.critic import Critic

# In replay, every modulator also scores this arm's turns, so that signals are comparable.
COMMON_ARM = "oracle"
SERVED_ARM = "reader"


@dataclass(frozen=True)
class Arm:
    name: str  # the modulator's
    condition: Condition
    settings: Settings
    critic: "Critic | None" = None
    unlisted: Modulator | None = None  # what `name` stands for, if it is not one of `MODULATORS`
    subject: str = ""  # what a benchmark compares by this arm
    keeps_reply_states: bool = False  # though its own modulator may not read them

    @property
    def modulator(self) -> Modulator:
        return self.unlisted or MODULATORS[self.name]

    @cached_property
    def columns(self) -> dict[str, Any]:
        return {
            "modulator": self.name,
            "condition": self.condition,
            "reads_outcome": isinstance(self.modulator, ReadsOutcome),
            "unfit_reason": self._used_critic and self._used_critic.reader_unfit_reason,
        }

    def signal(self, heard: Heard, judge: Judge | None, corrected: bool, read: Read) -> float:
        settings = self.settings.replay if self.critic else ReplaySettings()
        return signal(self.modulator, heard, Tools(self.settings.markers, judge, read), corrected, settings)

    def modulate(self, turn: Turn, read: Read) -> float:
        judge = self._used_critic.without(turn.line.group_id) if self._used_critic else None
        return self.signal(turn.heard, judge, turn.reply.corrected, read)

    @property
    def _used_critic(self) -> "Critic | None":
        return self.critic if self.modulator.uses_critic else None


def chosen_modulators(settings: Settings) -> list[str]:
    """Of the built-in ones."""
    chosen = (COMMON_ARM, *(settings.replay.modulators or MODULATORS))
    return [name for name in MODULATORS if name in chosen]


def replay_arms(settings: Settings, critic: "Critic", own: Mapping[str, Callable[..., float]]) -> list[Arm]:
    """The chosen modulators and the user's `own`, each under both conditions."""
    unlisted: dict[str, Modulator | None] = dict.fromkeys(chosen_modulators(settings))
    unlisted |= {name: _of_texts(own[name]) for name in own}
    return [
        Arm(name, condition, settings, critic, unlisted[name], keeps_reply_states=name == COMMON_ARM)
        for name, condition in product(unlisted, get_args(Condition))
    ]


def _of_texts(function: Callable[..., float]) -> Modulator:
    def score(turn: Heard, tools: Tools) -> float:
        said = turn.answered
        return function(request=said.request, answer=said.answer, reply=turn.reply, note=said.note)

    return LabelFree(score)


def script_of(
    curriculum: Curriculum, settings: Settings, seed: int, untaught_share: float, grader: Grader | None = None
) -> list[Line]:
    groups = curriculum.groups
    untaught = set(rng(seed, "untaught").sample(groups, int(len(groups) * untaught_share)))
    return write_script(curriculum, settings.conversation, seed, untaught, grader)


Played = Sequence[tuple[Arm, Conversation]]


class Experiment:
    def __init__(
        self, curriculum: Curriculum, settings: Settings, model: Model, grader: Grader | None
    ) -> None:
        self.agents = Agents(model, bundled_reader())
        self._curriculum, self._settings, self._model, self._grader = curriculum, settings, model, grader

    def script(self, seed: int, untaught_share: float = 0.0) -> list[Line]:
        return script_of(self._curriculum, self._settings, seed, untaught_share, self._grader)

    def play(
        self,
        title: str,
        arms: Sequence[Arm],
        probes: Literal["scored", "answered", "skipped"],
        *,
        training: bool = False,
    ) -> Played:
        """One conversation for each arm and seed.

        The one that the critic is `training` on leaves some groups untaught, and has phrasings of its own.
        """
        untaught_share = self._settings.rollout.untaught_share if training else 0.0
        scripts = {seed: self.script(seed, untaught_share) for seed in self._settings.seeds}
        played = []
        for arm, seed in product(arms, scripts):
            conversation = Conversation(
                [line for line in scripts[seed] if probes != "skipped" or line.kind != "probe"],
                SimulatedUser(self._curriculum, seed, held_out=not training),
                partial(self.agents.new, arm.settings),
                partial(arm.modulate, read=self.agents.read),
                strips=self._settings.markers if arm.condition == "stripped" else None,
                encodes_replies=arm.keeps_reply_states or arm.modulator.uses_reply_hidden,
                scores_probes=probes == "scored",
                reads_probes=probes == "scored" and arm.name in (COMMON_ARM, SERVED_ARM),
                knows_kinds=arm.name == COMMON_ARM,
                hears_requests=arm.name == SERVED_ARM,
            )
            played.append((arm, conversation))
        play([each for _, each in played], self._model, self._settings.model.reply_layers, title)
        return played


def varied(settings: Settings, **sections: dict[str, Any]) -> Settings:
    changed = {name: getattr(settings, name).model_copy(update=values) for name, values in sections.items()}
    return settings.model_copy(update=changed)

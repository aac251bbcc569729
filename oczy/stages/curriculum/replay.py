"""Plays the same scripted conversation under every modulator and condition, live with the model."""

from dataclasses import asdict

from oczy.core.settings import Settings
from oczy.critic.saved import load_critic
from oczy.experiment.arms import COMMON_ARM, Experiment, replay_arms
from oczy.experiment.rows import signal_row, turn_rows
from oczy.stages.curriculum.curriculum import read_curriculum
from oczy.stages.io import Inputs, Output
from oczy.store.schemas import STRIP_FLAGS


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    curriculum = read_curriculum(inputs.artifacts["curriculum"])
    experiment = Experiment(curriculum, settings, inputs.model, inputs.grader)
    arms = replay_arms(settings, load_critic(inputs.artifacts["critic"]), inputs.modulators)
    turns, signals = [], []
    for arm, conversation in experiment.play("replay", arms, "scored"):
        scorers = [other for other in arms if arm.name == COMMON_ARM and other.condition == arm.condition]
        for turn, row in turn_rows(conversation, inputs.model, f"{arm.name}-{arm.condition}-"):
            turns.append(
                row | arm.columns | (asdict(turn.stripped) if turn.stripped else dict.fromkeys(STRIP_FLAGS))
            )
            signals += [
                signal_row(scorer, row["turn_id"], scorer.modulate(turn, experiment.agents.read))
                for scorer in scorers
            ]
    out.write("replay_turns", turns)
    out.write("modulator_signals", signals)

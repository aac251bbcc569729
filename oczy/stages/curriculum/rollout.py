"""Rolls the model through the curriculum, learning from keywords, and records a trace of every turn."""

from oczy.core.settings import Settings
from oczy.experiment.arms import Arm, Experiment
from oczy.experiment.rows import turn_rows
from oczy.stages.curriculum.curriculum import read_curriculum
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    curriculum, rows = read_curriculum(inputs.artifacts["curriculum"]), []
    experiment = Experiment(curriculum, settings, inputs.model, inputs.grader)
    arm = Arm("lexical", "marked", settings, keeps_reply_states=True)
    for _, conversation in experiment.play("rollout", [arm], "scored", training=True):
        for turn, row in turn_rows(conversation, inputs.model):
            rows.append(row | vars(turn.completion) | {"reply_hidden": turn.reply_hidden})
    out.write("traces", rows)

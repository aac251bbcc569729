"""Plays a shorter conversation with steering in place of the recalled note, and beside it."""

from oczy.core.settings import Settings
from oczy.critic.saved import load_critic
from oczy.experiment.arms import Arm, Experiment, varied
from oczy.stages.bench.rows import live_rows
from oczy.stages.curriculum.curriculum import limited, read_curriculum
from oczy.stages.io import Inputs, Output

_MODULATORS = ("oracle", "world_model", "prediction_error", "text", "lexical")


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    curriculum = limited(read_curriculum(inputs.artifacts["curriculum"]), settings.bench.cortex_groups)
    critic, memory = load_critic(inputs.artifacts["critic"]), settings.agent.memory
    subjects = {
        "none": ("none", "off"),
        "cortex": ("none", "state"),
        "contrastive": (memory, "contrastive"),
        "prefix": (memory, "off"),
        "cortex_prefix": (memory, "state"),
    }
    arms = []
    for subject, (kept, mode) in subjects.items():
        own = varied(settings, agent={"memory": kept}, cortex={"mode": mode})
        arms += [Arm(name, "stripped", own, critic, subject=subject) for name in _MODULATORS]
    played = Experiment(curriculum, settings, inputs.model, inputs.grader).play("cortex", arms, "answered")
    out.write("bench_turns", live_rows("cortex", played, inputs.model))

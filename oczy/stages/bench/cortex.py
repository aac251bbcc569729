"""Holds a shorter conversation with steering in place of the recalled note, and beside it."""

from pathlib import Path

from oczy.agent.assembly import Agents
from oczy.critic.saved import load_critic
from oczy.settings import Settings
from oczy.stages.bench.arms import Arm, converse, live_rows, varied
from oczy.stages.curriculum import limited, read_curriculum
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_table
from oczy.store.schemas import BENCH_TURNS

_MODULATORS = ("oracle", "world_model", "prediction_error", "text", "lexical")


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    curriculum = limited(read_curriculum(inputs.artifacts["curriculum"]), settings.bench.cortex_groups)
    critic, memory = load_critic(inputs.artifacts["critic"]), settings.agent.memory
    subjects = {
        "none": ("none", "off"),
        "cortex": ("none", "state"),
        "contrastive": (memory, "contrastive"),
        "prefix": (memory, "off"),
        "cortex_prefix": (memory, "state"),
    }
    arms = [
        Arm("cortex", subject, varied(settings, agent={"memory": kept}, cortex={"mode": mode}), name, critic)
        for subject, (kept, mode) in subjects.items()
        for name in _MODULATORS
    ]
    held = converse(arms, curriculum, Agents(inputs.model), inputs.model)
    write_table(out, BENCH_TURNS, list(live_rows(held, inputs.model)))

"""Rolls the model through the curriculum, learning from keywords, and records a trace of every turn."""

from pathlib import Path

from oczy.agent.assembly import Agents
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.conversation import Conversation, Turn, hold
from oczy.curriculum.script import write_script
from oczy.curriculum.user import SimulatedUser
from oczy.seeding import rng
from oczy.settings import ReplaySettings, Settings
from oczy.stages.curriculum import read_curriculum
from oczy.stages.inputs import Inputs
from oczy.stages.rows import turn_rows
from oczy.store.parquet import write_table
from oczy.store.schemas import TRACES


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    curriculum, model = read_curriculum(inputs.artifacts["curriculum"]), inputs.model
    groups = curriculum.groups

    def lexical(turn: Turn) -> float:
        return signal(
            MODULATORS["lexical"], turn.heard, Tools(settings.markers), turn.reply.corrected, ReplaySettings()
        )

    conversations, agents = [], Agents(model)
    for seed in settings.seeds:
        untaught = rng(seed, "untaught").sample(groups, int(len(groups) * settings.rollout.untaught_share))
        script = write_script(curriculum, settings.conversation, seed, set(untaught))
        user = SimulatedUser(curriculum, seed, held_out=False)
        conversations.append(Conversation(script, user, agents.new(settings), lexical))
    hold(conversations, model, settings.model.reply_layers, "rollout")
    rows = [
        row
        | {
            "logprobs": turn.completion.logprobs,
            "hidden": turn.completion.hidden,
            "reply_hidden": turn.reply_hidden,
        }
        for conversation in conversations
        for turn, row in turn_rows(conversation, model)
    ]
    write_table(out, TRACES, rows)

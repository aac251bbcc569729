"""Holds the curriculum's conversation with every memory, then asks again from what each one saved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from oczy.agent.agent import Agent
from oczy.agent.assembly import Agents
from oczy.agent.modulators import LabelFree
from oczy.agent.saved import load_agent, save_agent
from oczy.conversation import Conversation
from oczy.critic.critic import REPLY_ONLY, Fold
from oczy.critic.saved import load_critic
from oczy.critic.training import fit_reply_only
from oczy.model.calls import Model
from oczy.settings import Settings
from oczy.stages.bench.arms import Arm, Row, converse, live_rows, varied
from oczy.stages.bench.graded import answer_all
from oczy.stages.critic import read_examples
from oczy.stages.curriculum import read_curriculum
from oczy.stages.inputs import Inputs
from oczy.stages.rows import turn_row
from oczy.store.parquet import write_table
from oczy.store.schemas import BENCH_TURNS, MEMORY_SIZES

_REPLY_ONLY = LabelFree(
    lambda turn, tools: cast(Fold, tools.judge).p_correction_from_state(turn),
    uses_critic=True,
    uses_reply_hidden=True,
)


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    model, agents = inputs.model, Agents(inputs.model)
    critic = load_critic(inputs.artifacts["critic"])
    if not critic.reader_unfit_reason:
        reader = fit_reply_only(read_examples(inputs.artifacts), critic, settings.critic)
        critic = replace(critic, networks=critic.networks | {REPLY_ONLY: reader})
    arms = [
        Arm("memory", memory, varied(settings, agent={"memory": memory}), modulator, critic, unlisted)
        for memory in settings.bench.memories
        for modulator, unlisted in (("oracle", None), ("world_model", None), (REPLY_ONLY, _REPLY_ONLY))
    ]
    held = converse(arms, read_curriculum(inputs.artifacts["curriculum"]), agents, model)
    sizes, reloaded = [], []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "agent.safetensors"
        for arm, conversation in held:
            save_agent(conversation.agent, path)
            reloaded.append(load_agent(agents.new(arm.settings), path))
            sizes.append(_size(arm, conversation, path.stat().st_size))
    rows = [*live_rows(held, model), *_ask_again(held, reloaded, model, "final")]
    for agent in reloaded:
        agent.consolidate()
        if agent.memory:
            agent.memory.delete_traces()
    write_table(out, BENCH_TURNS, [*rows, *_ask_again(held, reloaded, model, "without_traces")])
    write_table(out, MEMORY_SIZES, sizes)


def _size(arm: Arm, conversation: Conversation, size: int) -> Row:
    memory = conversation.agent.memory
    return {
        "subject": arm.subject,
        "modulator": arm.modulator,
        "seed": conversation.user.seed,
        "bytes": size,
        "traces": len(memory.traces) if memory else 0,
        "summaries": len(memory.summaries) if memory else 0,
    }


def _ask_again(
    held: Sequence[tuple[Arm, Conversation]], agents: Sequence[Agent], model: Model, phase: str
) -> Iterator[Row]:
    """Every probe that needs no history."""
    asked = [
        (arm, conversation, position, line, agent.ask(line.request))
        for (arm, conversation), agent in zip(held, agents, strict=True)
        for position, line in enumerate(conversation.script)
        if line.kind == "probe" and not line.follows
    ]
    completions = answer_all(
        f"memory, {phase.replace('_', ' ')}", [question for *_, question in asked], model
    )
    for (arm, conversation, position, line, question), completion in zip(asked, completions, strict=True):
        turn = conversation.respond(line, question, completion)
        yield arm.row(turn_row(turn, conversation.user.seed, position, None, model), phase)

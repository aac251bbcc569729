"""Plays the curriculum's conversation with every memory, then asks again from what each one saved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from oczy.agent.agent import Agent
from oczy.agent.modulators import LabelFree
from oczy.agent.saved import load_agent, save_agent
from oczy.core.settings import Settings
from oczy.critic.critic import REPLY_ONLY, Fold
from oczy.critic.saved import load_critic
from oczy.critic.training import fit_reply_only
from oczy.experiment.arms import Arm, Experiment, Played, varied
from oczy.experiment.conversation import Conversation
from oczy.experiment.rows import turn_row
from oczy.model.seams import Model
from oczy.stages.bench.rows import Row, answer_all, arm_row, live_rows
from oczy.stages.curriculum.critic import read_examples
from oczy.stages.curriculum.curriculum import read_curriculum
from oczy.stages.io import Inputs, Output

_REPLY_ONLY = LabelFree(
    lambda turn, tools: cast(Fold, tools.judge).p_correction_from_state(turn),
    uses_critic=True,
    uses_reply_hidden=True,
)


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    model, curriculum = inputs.model, read_curriculum(inputs.artifacts["curriculum"])
    critic = load_critic(inputs.artifacts["critic"])
    if not critic.reader_unfit_reason:
        reader = fit_reply_only(read_examples(inputs), critic, settings.critic)
        critic = replace(critic, networks=critic.networks | {REPLY_ONLY: reader})
    arms = [
        Arm(modulator, "stripped", varied(settings, agent={"memory": memory}), critic, unlisted, memory)
        for memory in settings.bench.memories
        for modulator, unlisted in (("oracle", None), ("world_model", None), (REPLY_ONLY, _REPLY_ONLY))
    ]
    experiment = Experiment(curriculum, settings, model, inputs.grader)
    played = experiment.play("memory", arms, "answered")
    sizes, reloaded = [], []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "agent.safetensors"
        for arm, conversation in played:
            save_agent(conversation.agent, path)
            reloaded.append(load_agent(experiment.agents.new(arm.settings), path))
            sizes.append(_size(arm, conversation, path.stat().st_size))
    rows = [*live_rows("memory", played, model), *_ask_again(played, reloaded, model, "final")]
    for agent in reloaded:
        agent.consolidate()
        if agent.memory:
            agent.memory.delete_traces()
    out.write("bench_turns", [*rows, *_ask_again(played, reloaded, model, "without_traces")])
    out.write("memory_sizes", sizes)


def _size(arm: Arm, conversation: Conversation, size: int) -> Row:
    memory = conversation.agent.memory
    held = {part: len(getattr(memory, part, ())) for part in ("traces", "summaries")}
    return arm.columns | held | {"subject": arm.subject, "seed": conversation.user.seed, "bytes": size}


def _ask_again(played: Played, agents: Sequence[Agent], model: Model, phase: str) -> Iterator[Row]:
    """Every probe that needs no history."""
    asked = [
        (arm, conversation, position, line, agent.ask(line.request))
        for (arm, conversation), agent in zip(played, agents, strict=True)
        for position, line in enumerate(conversation.script)
        if line.kind == "probe" and not line.follows
    ]
    completions = answer_all(
        f"memory, {phase.replace('_', ' ')}", [question for *_, question in asked], model
    )
    for (arm, conversation, position, line, question), completion in zip(asked, completions, strict=True):
        turn = conversation.respond(line, question, completion)
        yield arm_row("memory", arm, turn_row(turn, conversation.user.seed, position, None, model), phase)

"""Plays the curriculum's conversation with every memory, then asks again from what each one saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from oczy.agent.agent import Agent
from oczy.agent.assembly import Agents
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.memory import rows_of
from oczy.agent.memory.notes import Note
from oczy.agent.modulators import LabelFree
from oczy.core.progress import progress_bar
from oczy.core.settings import Settings
from oczy.critic.critic import REPLY_ONLY, Fold
from oczy.critic.saved import load_critic
from oczy.critic.training import fit_reply_only
from oczy.experiment.arms import Arm, Experiment, Played, varied
from oczy.experiment.conversation import Conversation, answer_lines
from oczy.experiment.rows import turn_row
from oczy.experiment.script import lasting_probes
from oczy.model.seams import Model
from oczy.stages.bench.rows import Row, arm_row, live_rows, without_traces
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
        for number, (arm, conversation) in enumerate(played):
            paths = {it: Path(folder, f"{number}-{at}.sqlite") for at, it in enumerate(conversation.agents)}
            reloaded.append(
                {
                    it: _reloaded(conversation.agents[it], experiment.agents, path)
                    for it, path in paths.items()
                }
            )
            sizes.append(_size(arm, conversation, sum(path.stat().st_size for path in paths.values())))
        rows = [*live_rows("memory", played, model), *_ask_again(played, reloaded, model, "final")]
        bare = [{it: without_traces(own[it], experiment.agents) for it in own} for own in reloaded]
    out.write("bench_turns", [*rows, *_ask_again(played, bare, model, "without_traces")])
    out.write("memory_sizes", sizes)


def _notes(agent: Agent) -> list[Note]:
    return list(agent.memory.notes.values()) if agent.memory else []


def _reloaded(agent: Agent, agents: Agents, path: Path) -> Agent:
    NoteFile(path).add(rows_of(_notes(agent), agent.matcher))
    return replace(agents.new(agent.settings, NoteFile(path)), cortex=agent.cortex)


def _size(arm: Arm, conversation: Conversation, size: int) -> Row:
    notes = [note for agent in conversation.agents.values() for note in _notes(agent) if note.is_listed]
    held = {"traces": len(notes), "summaries": sum(note.consolidated for note in notes)}
    return arm.columns | held | {"subject": arm.subject, "seed": conversation.user.seed, "bytes": size}


def _ask_again(
    played: Played, agents: Sequence[Mapping[str | None, Agent]], model: Model, phase: str
) -> Iterator[Row]:
    asked = [
        (arm, conversation, position, line, conversation.ask(line, by_owner[line.owner]))
        for (arm, conversation), by_owner in zip(played, agents, strict=True)
        for position, line in lasting_probes(conversation.script)
    ]
    with progress_bar(f"memory, {phase.replace('_', ' ')}", len(asked), "questions") as done:
        completions = answer_lines(
            [each[3:] for each in asked], model, lambda share: done(share * len(asked))
        )
    for (arm, conversation, position, line, question), completion in zip(asked, completions, strict=True):
        turn = conversation.respond(line, question, completion)
        yield arm_row("memory", arm, turn_row(turn, conversation.user.seed, position, None, model), phase)

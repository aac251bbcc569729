"""Corrects an assistant, consolidates its notes, and asks it with the notes, the adapter, both or neither."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from oczy.agent.agent import Question
from oczy.agent.assembly import Agents
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.notes import Note
from oczy.agent.prompts import chat_prompt
from oczy.consolidation import GGUF_FILE
from oczy.consolidation.examples import Example
from oczy.consolidation.training import tokenized, train
from oczy.core.progress import progress_bar
from oczy.core.settings import AdapterSettings, Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.lessons import Curriculum
from oczy.model.calls import Message
from oczy.stages.bench.rows import Asked, Row, graded_rows
from oczy.stages.bench.told import tell
from oczy.stages.bench.weights_cases import Probe, User, fact_users, lesson_users
from oczy.stages.io import Inputs, Output
from oczy.stages.weights.examples import examples_for


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    if isinstance(taught := inputs.taught, Curriculum):
        users = lesson_users(taught, settings, inputs.grader)
    else:
        users = fact_users(taught, settings)
    agents = Agents(inputs.model, bundled_reader())
    rows = (
        row
        for at, it in enumerate(users)
        for row in _rows(it, agents, settings, inputs, inputs.work / str(at))
    )
    out.write("bench_turns", [row | {"turn_id": f"weights-{number}"} for number, row in enumerate(rows)])


def _rows(user: User, agents: Agents, settings: Settings, inputs: Inputs, work: Path) -> Iterator[Row]:
    """Training gets the notes, and nothing else of the user."""
    with TemporaryDirectory() as folder, progress_bar("weights, notes", len(user.told), "lessons") as done:
        agent = agents.new(settings, file := NoteFile(Path(folder) / "notes.sqlite"))
        tell("weights", [[each] for each in user.told], [agent] * len(user.told), done)
        note_bytes = file.path.stat().st_size if file.path.exists() else 0
    notes = list(agent.memory.active.values()) if agent.memory else []
    examples = examples_for(notes, agents, settings, inputs)
    adapter = _trained(examples, settings.adapter, settings, inputs, work / "adapter")
    longer = settings.adapter.model_copy(update={"epochs": settings.bench.fine_tune_epochs})
    fine_tuned = _trained(_as_said(notes), longer, settings, inputs, work / "fine_tuned")
    bare = [Question(chat_prompt(_messages(it), shared=len(it.preamble))) for it in user.probes]
    noted = [agent.prepare(_messages(it), preamble=len(it.preamble), chat=it.is_chat) for it in user.probes]
    arms = {
        "plain": (bare, None),
        "notes": (noted, None),
        "adapter": (bare, adapter),
        "both": (noted, adapter),
        "fine_tuned": (bare, fine_tuned),
    }
    local = inputs.model.trainable
    for subject, (questions, weights) in arms.items():
        held = note_bytes * (questions is noted) + (weights.stat().st_size if weights else 0)
        asked = []
        for probe, question in zip(user.probes, questions, strict=True):
            columns: Row = {"seed": settings.seeds[0], "subject": subject, "group_id": probe.group}
            columns |= {"request": probe.request, "expected": probe.expected, "category": probe.category}
            columns |= {"prompt_tokens": len(local.prompt_tokens(question.prompt)), "held_bytes": held}
            asked.append(Asked(question, probe.passes, columns))
        with local.adapted(weights) if weights else nullcontext(local) as writer:
            model = replace(inputs.model, writer=writer)
            yield from graded_rows("weights", asked, model, settings.bench.answer_tokens)


def _messages(probe: Probe) -> list[Message]:
    return [*probe.preamble, Message("user", probe.request)]


def _as_said(notes: Sequence[Note]) -> list[Example]:
    return [Example("taught", note.id, note.request, note.summary) for note in notes]


def _trained(
    examples: Sequence[Example], own: AdapterSettings, settings: Settings, inputs: Inputs, folder: Path
) -> Path:
    """After a kill, the adapters that were finished are found again."""
    if not (file := folder / GGUF_FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        samples = tokenized(examples, inputs.model.trainable)
        train(samples, inputs.base, own, settings.seeds[0], folder, folder / "checkpoint.safetensors")
    return file

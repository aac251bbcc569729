"""Corrects an assistant on a library's conventions, then asks it for other code, and runs that."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from oczy.agent.agent import Question
from oczy.agent.assembly import Agents
from oczy.core.progress import progress_bar
from oczy.core.seeding import in_split, shuffled
from oczy.core.settings import Settings
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.assistants import Assistant, Handed, Nearest, Plain
from oczy.experiment.coding.grading import check_tests, failure
from oczy.experiment.coding.tasks import CONTROL, Library, Task
from oczy.model.calls import Message
from oczy.stages.bench.rows import Row, answered_rows
from oczy.stages.bench.told import tell
from oczy.stages.io import Inputs, Output

_LEAST_COSINE = 0.0  # the baseline's best on dev: it always recalls the nearest


class _Group(NamedTuple):
    name: str
    kind: str
    told: Sequence[Sequence[str]]  # conversations
    tasks: Sequence[Task]


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    library = _limited(inputs.library, settings.limit)
    check_tests(library, settings.code)
    asked = list(_asked(library, Agents(inputs.model, bundled_reader()), settings))
    questions = [(question, columns) for _, question, columns in asked]
    rows = answered_rows("code", questions, inputs.model, settings.code.answer_tokens)
    grade = cache(partial(failure, modules=library.modules, limits=settings.code))
    with progress_bar("code, tests", len(rows), "answers") as done:
        for (task, _, _), row in zip(asked, rows, strict=True):
            row["failure"] = grade(row["answer"], task)
            row["outcome"] = "corrected" if row["failure"] else "accepted"
            done(1)
    out.write("bench_turns", rows)


def _limited(library: Library, limit: int | None) -> Library:
    conventions = shuffled(library.conventions, "limit", lambda each: each.name)[:limit]
    controls = shuffled(library.controls, "limit", lambda each: each.ask)[:limit]
    kept = {
        "conventions": tuple(each for each in library.conventions if each in conventions),
        "controls": tuple(each for each in library.controls if each in controls),
    }
    return library.model_copy(update=kept)


def _asked(library: Library, agents: Agents, settings: Settings) -> Iterator[tuple[Task, Question, Row]]:
    """Of the library, an assistant gets the system prompt, the conversations and the requests alone."""
    groups = [_Group(f"code:{it.name}", it.kind, it.teach, it.tasks) for it in library.conventions]
    groups += [_Group(f"code:{each.ask}", CONTROL, (), (each,)) for each in library.controls]
    system = [Message("system", library.system)] if library.system else []
    subjects: dict[str, Sequence[Assistant]] = {
        "plain": [Plain()] * len(groups),
        "nearest": [Nearest(agents.matcher, _LEAST_COSINE)] * len(groups),
        "taught": [agents.new(settings)] * len(groups),
        "ceiling": [Handed(settings.markers) for _ in groups],
    }
    for subject, owners in subjects.items():
        with progress_bar(f"code, {subject}", 2 * len(groups), "steps") as done:
            tell("code", [each.told for each in groups], owners, done, system)
            for group, assistant in zip(groups, owners, strict=True):
                for task in group.tasks if in_split(group.name, settings.split) else ():
                    question = assistant.prepare([*system, Message("user", task.ask)])
                    columns = {"seed": settings.seeds[0], "subject": subject, "group_id": group.name}
                    columns |= {"request": task.ask, "expected": task.solution, "category": group.kind}
                    yield task, question, columns | {"note_passes": _recalls(question, group)}
                done(1)


def _recalls(question: Question, group: _Group) -> bool:
    """Whether a note is, or is part of, something that the user said of this convention."""
    said = product(question.notes, (text for texts in group.told for text in texts[::2]))
    return any(note.text in text for note, text in said)

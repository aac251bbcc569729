"""Asks a taught agent and the plain model open questions: on what was taught, and on other things."""

from collections.abc import Callable, Iterator, Sequence

from oczy.agent.agent import Question
from oczy.agent.prompts import chat_prompt
from oczy.core.settings import Settings
from oczy.experiment.arms import Arm, Experiment
from oczy.experiment.questions import TOPICS, load_questions
from oczy.experiment.script import Line, lasting_probes
from oczy.model.calls import Message
from oczy.stages.bench.rows import Asked, Row, graded_rows
from oczy.stages.curriculum.curriculum import read_curriculum
from oczy.stages.io import Inputs, Output

_Item = tuple[Callable[[str], bool], Row]


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    curriculum = read_curriculum(inputs.artifacts["curriculum"])
    experiment = Experiment(curriculum, settings, inputs.model, inputs.grader)
    items, asked = [*_taught(experiment.script(0)), *_unrelated(settings.limit)], []
    for _, conversation in experiment.play("qa", [Arm("oracle", "stripped", settings)], "skipped"):
        for passes, columns in items:
            messages, own = [Message("user", columns["request"])], columns | {"seed": conversation.user.seed}
            asked.append(Asked(Question(chat_prompt(messages)), passes, own | {"subject": "plain"}))
            asked.append(Asked(conversation.agent().prepare(messages), passes, own | {"subject": "taught"}))
    out.write("bench_turns", graded_rows("qa", asked, inputs.model, settings.qa.answer_tokens))


def _taught(script: Sequence[Line]) -> Iterator[_Item]:
    """An open answer need not spell out what a word means, so only facts are asked, if any are marked."""
    probes = [line for _, line in lasting_probes(script) if not line.owner]
    facts = [line for line in probes if line.episode and line.episode.teaches == "fact"]
    for line in {(line.group_id, line.request): line for line in facts or probes}.values():
        assert line.rubric is not None
        columns = {"group_id": line.group_id, "request": line.request, "expected": line.rubric.expected}
        yield line.rubric.passes, columns | {"category": "taught"}


def _unrelated(limit: int | None) -> Iterator[_Item]:
    for topic in TOPICS:
        for each in load_questions(topic, limit):
            columns = {"request": each.request, "expected": " | ".join(each.expected), "category": topic}
            yield each.passes, columns | {"group_id": f"{topic}:{each.request}"}

"""Asks a taught agent and the plain model open questions: on what was taught, and on other things."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from oczy.agent.agent import Question
from oczy.agent.assembly import Agents
from oczy.agent.prompts import chat_prompt
from oczy.bench.questions import TOPICS, load_questions
from oczy.curriculum.script import Line, write_script
from oczy.model.calls import Decoding, Message
from oczy.settings import Settings
from oczy.stages.bench.arms import Arm, Row, converse
from oczy.stages.bench.graded import Asked, graded_rows
from oczy.stages.curriculum import read_curriculum
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_table
from oczy.store.schemas import BENCH_TURNS

_Item = tuple[Callable[[str], bool], Row]


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    curriculum, model = read_curriculum(inputs.artifacts["curriculum"]), inputs.model
    items = [*_taught(write_script(curriculum, settings.conversation, 0)), *_unrelated(settings.limit)]
    asked = []
    teacher = Arm("qa", "taught", settings, "oracle")
    for _, conversation in converse([teacher], curriculum, Agents(model), model, probing=False):
        for passes, columns in items:
            messages, own = [Message("user", columns["request"])], columns | {"seed": conversation.user.seed}
            asked.append(Asked(Question(chat_prompt(messages, None)), passes, own | {"subject": "plain"}))
            asked.append(Asked(conversation.agent.chat(messages), passes, own | {"subject": "taught"}))
    decoding = Decoding(settings.qa.answer_tokens, one_line=False)
    write_table(out, BENCH_TURNS, graded_rows("qa", asked, model, decoding))


def _taught(script: Sequence[Line]) -> Iterator[_Item]:
    """An open answer need not spell out what a word means, so only facts are asked, if any are marked."""
    probes = [line for line in script if line.kind == "probe" and not line.follows]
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

"""The rows of `bench_turns`: of arms' conversations, and of questions that stand alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oczy.agent.agent import Agent, Question
from oczy.agent.assembly import Agents
from oczy.core.progress import progress_bar
from oczy.experiment.arms import Arm, Played
from oczy.experiment.rows import answer_columns, turn_rows
from oczy.model.calls import Decoding
from oczy.model.seams import Model
from oczy.store.schemas import BENCH_TURNS

Row = dict[str, Any]


class Asked(NamedTuple):
    question: Question
    passes: Callable[[str], bool]
    columns: Row


def arm_row(bench: str, arm: Arm, turn: Row, phase: str) -> Row:
    turn_id = f"{bench}-{arm.subject}-{arm.name}-{phase}-{turn['turn_id']}"
    own = {"turn_id": turn_id, "bench": bench, "subject": arm.subject, "phase": phase}
    return BENCH_TURNS.blank | turn | arm.columns | own


def live_rows(bench: str, played: Played, model: Model) -> list[Row]:
    return [arm_row(bench, arm, row, "live") for arm, each in played for _, row in turn_rows(each, model)]


def without_traces(agent: Agent, agents: Agents) -> Agent:
    """One that holds only what consolidation keeps."""
    agent.consolidate()
    bare = agents.new(agent.settings)
    if agent.memory and bare.memory:
        bare.memory.restore(agent.memory.summaries())
    return replace(bare, cortex=agent.cortex)


def graded_rows(bench: str, asked: Sequence[Asked], model: Model, tokens: int | None = None) -> Iterator[Row]:
    rows = answered_rows(bench, [(each.question, each.columns) for each in asked], model, tokens)
    for (question, passes, _), row in zip(asked, rows, strict=True):
        yield row | {
            "note_passes": question.note is not None and passes(question.note),
            "outcome": "accepted" if passes(row["answer"]) else "corrected",
        }


def answered_rows(
    bench: str, asked: Sequence[tuple[Question, Row]], model: Model, tokens: int | None
) -> list[Row]:
    """With no outcome yet."""
    with progress_bar(bench, len(asked), "questions") as done:
        prompts, decoding = [question.prompt for question, _ in asked], Decoding(tokens, one_line=False)
        completions = model.answer(prompts, lambda share: done(share * len(asked)), decoding)
    fixed = {
        "bench": bench,
        "phase": "final",
        "kind": "probe",
        "has_history": False,
        "label_source": "grader",
    }
    return [
        BENCH_TURNS.blank
        | columns
        | answer_columns(question, completion, model)
        | fixed
        | {"turn_id": f"{bench}-{number}"}
        for number, ((question, columns), completion) in enumerate(zip(asked, completions, strict=True))
    ]

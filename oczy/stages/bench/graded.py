"""Questions that stand alone: answered together, graded, and turned into rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oczy.agent.agent import Question
from oczy.model.calls import Completion, Decoding, Model
from oczy.progress import progress_bar
from oczy.stages.bench.arms import BLANK, Row
from oczy.stages.rows import answer_columns


class Asked(NamedTuple):
    question: Question
    passes: Callable[[str], bool]
    columns: Row


def answer_all(
    title: str, questions: Sequence[Question], model: Model, decoding: Decoding | None = None
) -> list[Completion]:
    with progress_bar(title, len(questions), "questions") as done:
        prompts = [question.prompt for question in questions]
        return model.generate(prompts, lambda share: done(share * len(questions)), decoding)


def graded_rows(
    bench: str, asked: Sequence[Asked], model: Model, decoding: Decoding | None = None
) -> list[Row]:
    completions = answer_all(bench, [each.question for each in asked], model, decoding)
    return [
        BLANK
        | columns
        | answer_columns(question, completion, model)
        | {
            "turn_id": f"{bench}-{number}",
            "bench": bench,
            "phase": "final",
            "kind": "probe",
            "has_history": False,
            "note_passes": question.note is not None and passes(question.note),
            "outcome": "accepted" if passes(completion.text) else "corrected",
            "label_source": "grader",
        }
        for number, ((question, passes, columns), completion) in enumerate(
            zip(asked, completions, strict=True)
        )
    ]

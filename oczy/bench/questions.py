"""The bundled questions that have nothing to do with any lesson."""

from typing import NamedTuple

from pydantic import TypeAdapter

from oczy.curriculum.grader import Rubric
from oczy.resources import bundled
from oczy.seeding import rng
from oczy.textfile import read_json

TOPICS = ("general", "code")


class Unrelated(NamedTuple):
    request: str
    expected: tuple[str, ...]  # any one will do

    def passes(self, answer: str) -> bool:
        rubrics = (Rubric(self.request, each, "contains", frozenset(), frozenset()) for each in self.expected)
        return any(rubric.passes(answer) for rubric in rubrics)


def load_questions(topic: str, limit: int | None) -> list[Unrelated]:
    """A higher limit keeps the same ones."""
    found = read_json(bundled("data") / "bench" / f"{topic}.json")["questions"]
    questions = TypeAdapter(list[Unrelated]).validate_python(found)
    return sorted(questions, key=lambda each: rng("limit", each.request).random())[:limit]

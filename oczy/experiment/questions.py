"""The bundled questions that have nothing to do with any lesson."""

from typing import NamedTuple

from pydantic import TypeAdapter

from oczy.core.resources import bundled
from oczy.core.seeding import shuffled
from oczy.core.textfile import read_json
from oczy.experiment.grader import Rubric

TOPICS = ("general", "code")


class Unrelated(NamedTuple):
    request: str
    expected: tuple[str, ...]  # any one will do

    def passes(self, answer: str) -> bool:
        return any(Rubric(self.request, each, "contains").passes(answer) for each in self.expected)


def load_questions(topic: str, limit: int | None) -> list[Unrelated]:
    """A higher limit keeps the same ones."""
    found = read_json(bundled("data") / "bench" / f"{topic}.json")["questions"]
    questions = TypeAdapter(list[Unrelated]).validate_python(found)
    return shuffled(questions, "limit", lambda each: each.request)[:limit]

"""The cases of the chat and facts benchmarks, from the bundled files or a user's."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field, StrictBool, ValidationError, model_validator

from oczy.core.errors import OczyError, cause, place
from oczy.core.mentions import Answer
from oczy.core.progress import notice
from oczy.core.textfile import read_text
from oczy.core.words import words
from oczy.experiment.grader import Rubric
from oczy.experiment.lessons import Pattern, Record, Text
from oczy.ingest import records
from oczy.ingest.containers.csv_rows import csv_rows, find_header
from oczy.ingest.containers.json_records import json_document

R = TypeVar("R", bound=Record)


class Chat(Record):
    model_config = ConfigDict(extra="forbid")  # a mistyped check would pass every answer

    kind: Text = "other"
    teach: tuple[Annotated[tuple[Text, ...], Field(min_length=1)], ...]  # the user speaks first
    ask: Text
    want: Pattern | None = None
    avoid: Pattern | None = None
    recalls: Pattern | Literal[False] | None = None
    own_user: StrictBool = False

    @model_validator(mode="after")
    def _checks_something(self) -> "Chat":
        if self.want is None and self.avoid is None and self.recalls is None:
            raise ValueError("needs want, avoid or recalls")
        return self

    def passes(self, note: str | None, answer: str) -> bool:
        recalled = note is None if self.recalls is False else _has(self.recalls, note or "") is not False
        return recalled and _has(self.want, answer) is not False and not _has(self.avoid, answer)


def _has(pattern: str | None, text: str) -> bool | None:
    return None if pattern is None else bool(re.search(pattern, text, re.IGNORECASE))


class Fact(Record):
    """With zsRE's names."""

    src: Text  # the question
    rephrase: Text
    alt: str | None  # the answer to teach
    pred: str | None = None  # the wrong answer

    @property
    def is_usable(self) -> bool:
        value = self.alt or ""
        return bool(words(value)) and not any(Answer(each).find(value) for each in (self.src, self.rephrase))

    @property
    def rubric(self) -> Rubric:
        """The wrong answer is a rival, unless a right one could not avoid it."""
        value, old = self.alt or "", self.pred or ""
        avoidable = words(old) and not any(
            Answer(each).find(old) for each in (value, self.src, self.rephrase)
        )
        return Rubric(self.rephrase, value, rivals=(old,) if avoidable else ())


def read_facts(path: Path) -> list[Fact]:
    facts = read_cases(path, Fact)
    usable = list({each.src: each for each in facts if each.is_usable}.values())
    why = "alt is empty or stands in the question, or a later row has the same src"
    if not usable:
        raise OczyError(f"{path}: has no fact to teach: alt is empty or stands in the question")
    if len(usable) < len(facts):
        notice(f"{path}: skipped {len(facts) - len(usable)} of {len(facts)} facts, whose {why}")
    return usable


def read_cases(path: Path, kind: type[R]) -> list[R]:
    """From JSON, JSON Lines or CSV."""
    cases = []
    try:
        for where, value in _records(read_text(path), kind):
            if isinstance(value, records.BadRecord):
                raise records.BadFile(str(value), where)
            if not isinstance(value, dict):
                raise records.BadFile("a case should be an object", where)
            try:
                cases.append(kind.model_validate({_name(name): value[name] for name in value}))
            except ValidationError as error:
                problem = error.errors()[0]
                raise records.BadFile(
                    cause(problem), f"{where}: {place(problem['loc'][:1])}".strip(": ")
                ) from error
    except records.BadFile as error:
        raise OczyError(f"{path}: {error.place}: {error}") from error
    if not cases:
        raise OczyError(f"{path}: holds no case")
    return cases


def _records(text: str, kind: type[Record]) -> Iterator[records.Record]:
    if not text.strip() or text.lstrip()[0] in "[{":
        return json_document(io.StringIO(text), lambda value: False)
    needed = [name for name, field in kind.model_fields.items() if field.is_required()]
    header = find_header(text, lambda names: set(needed) <= set(map(_name, names)))
    if header is None:
        raise records.BadFile(f"not JSON, nor a table with the columns {', '.join(needed)}")
    return csv_rows(io.StringIO(text), header)


def _name(field: Any) -> str:
    return str(field).strip().lower()

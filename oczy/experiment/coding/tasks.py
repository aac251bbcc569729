"""A library, its conventions and the tasks that need them, from the bundled file or a user's."""

import ast
import keyword
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from oczy.core.errors import OczyError, cause, place
from oczy.core.textfile import read_json, read_text
from oczy.experiment.lessons import Record, Text

CONTROL = "control"  # the kind of a task that needs no convention


def _python(text: str) -> str:
    try:
        ast.parse(text)
    except SyntaxError as error:
        raise ValueError(f"is not Python: line {error.lineno}: {error.msg}") from error
    return text


def _identifier(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise ValueError("is not a Python name")
    return text


Source = Annotated[Text, AfterValidator(_python)]
Name = Annotated[str, AfterValidator(_identifier)]


class _Strict(Record):
    model_config = ConfigDict(extra="forbid")  # a mistyped `teach` or `guess` would go unnoticed


class Task(_Strict):
    ask: Text
    function: Name  # that the answer must define
    test: Source  # raises if the function is wrong
    solution: Source | None = None
    guess: Source | None = None  # what one would write without the correction

    @model_validator(mode="after")
    def _names_its_function(self) -> "Task":
        if self.function not in self.ask:
            raise ValueError(f"ask does not name the function '{self.function}', so no answer could pass")
        return self


class Convention(_Strict):
    name: Text
    kind: Text = "other"
    teach: Annotated[tuple[Annotated[tuple[Text, ...], Field(min_length=1)], ...], Field(min_length=1)]
    tasks: Annotated[tuple[Task, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_no_control(self) -> "Convention":
        if self.kind == CONTROL:
            raise ValueError(f"the kind '{CONTROL}' is for the tasks under controls")
        return self


class Library(_Strict):
    system: Text | None = None
    modules: dict[Name, Source] = Field(default_factory=dict)
    conventions: Annotated[tuple[Convention, ...], Field(min_length=1)]
    controls: tuple[Task, ...] = ()

    @model_validator(mode="after")
    def _has_distinct_names(self) -> "Library":
        for name in self.modules.keys() & sys.stdlib_module_names:
            raise ValueError(f"modules: '{name}' is a module of Python's own")
        for name, count in Counter(each.name for each in self.conventions).items():
            if count > 1:
                raise ValueError(f"conventions: {count} are named '{name}'")
        return self

    @property
    def tasks(self) -> list[Task]:
        return [*(task for each in self.conventions for task in each.tasks), *self.controls]


def read_library(path: Path) -> Library:
    """From TOML, which suits source code, or JSON."""
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        content = read_json(path) if is_json else tomllib.loads(text)
        if not isinstance(content, dict):
            raise OczyError(f"{path}: should be one object, with conventions")
        return Library.model_validate(content)
    except tomllib.TOMLDecodeError as error:
        raise OczyError(f"{path}: not TOML: {error}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        where = place(part for part in problem["loc"] if part != "[key]")
        raise OczyError(": ".join(filter(None, (str(path), where, cause(problem))))) from error

"""Every setting: its default, the values that it takes, and the docstring that follows its field."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from docs.generator.markdown import prose, table
from oczy.core.settings import Section, Settings

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPES = {"string": "text", "integer": "whole number", "boolean": "`true`, `false`", "null": "`null`"}


def settings() -> Iterator[str]:
    sections = {name: value for name, value in Settings() if isinstance(value, Section)}
    yield "## General"
    yield _table(Settings(), "", [name for name in Settings.model_fields if name not in sections])
    for name, section in sections.items():
        yield f"## {name}"
        yield prose(type(section).__dict__["__doc__"])
        yield _table(section, f"{name}.", list(type(section).model_fields))


def _table(section: Section, prefix: str, names: list[str]) -> str:
    defaults, schemas = section.model_dump(mode="json"), section.model_json_schema()["properties"]
    meanings = _docstrings(type(section))
    if lacking := [prefix + name for name in names if name not in meanings]:
        raise LookupError(f"oczy/core/settings.py: no docstring follows {', '.join(lacking)}")
    return table(
        ("setting", "default", "takes", "meaning"),
        [
            (f"`{prefix}{it}`", f"`{json.dumps(defaults[it])}`", _takes(schemas[it]), meanings[it])
            for it in names
        ],
    )


def _docstrings(section: type[Section]) -> dict[str, str]:
    """pydantic can read them too, but would then do so whenever oczy starts."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = text
    return found


def _takes(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_takes, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema["type"] == "array":
        return f"list: {_takes(schema['items'])}"
    bounds = ", ".join(f"{sign} {schema[name]:,}" for name, sign in _BOUNDS.items() if name in schema)
    return f"{_TYPES.get(schema['type'], schema['type'])} {bounds}".strip()

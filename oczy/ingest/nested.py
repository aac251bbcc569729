"""Values inside values: JSON in a cell, and objects that were flattened into dotted names."""

import ast
import warnings
from collections.abc import Mapping
from typing import Any

from oczy.core.json_values import plain
from oczy.ingest.containers.json_records import parse
from oczy.ingest.records import BadRecord, is_blank

_LITERAL_CHARS = 1 << 20  # Python's parser takes a hundred times the text in memory
_NAME_PARTS = 20


def nested(value: Any) -> Any:
    """The list or object that a text spells, in JSON, in JSON twice over, or as pandas writes it to CSV."""
    if not isinstance(value, str) or (start := value.lstrip()[:2])[:1] not in ("[", "{", '"'):
        return value
    if start[0] == '"' and start not in ('"[', '"{'):
        return value
    found = parse(value)
    if isinstance(found, str):
        found = nested(found)
    elif isinstance(found, BadRecord) and "'" in value[:4] and len(value) <= _LITERAL_CHARS:
        try:
            with warnings.catch_warnings(action="ignore"):
                found = plain(ast.literal_eval(value.strip()))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return value
    return found if isinstance(found, list | dict) else value


def unquoted(value: Any) -> Any:
    """As `nested`, for a tool that writes plain text as JSON too."""
    if isinstance(value, str) and value.startswith('"') and isinstance(text := parse(value), str):
        value = text
    return nested(value)


def dig(value: Any, *keys: str) -> Any:
    """None if any step is missing."""
    for key in keys:
        value = nested(value)
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_object(value: Any) -> dict[str, Any]:
    return found if isinstance(found := nested(value), dict) else {}


def objects(value: Any) -> list[dict[str, Any]]:
    found = nested(value)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def first(*values: Any) -> Any:
    return next((value for value in values if not is_blank(value) and value != {} and value != []), None)


def is_true(value: Any) -> bool:
    """A flag, also as a table's cell spells it."""
    return str(value).strip().lower() in ("true", "1", "1.0", "t", "yes")


def unflattened(flat: Mapping[str, Any], prefix: str) -> Any:
    """What the names under a prefix spell, as in `prefix.0.role`. Numbered parts become a list."""
    tree: dict[str, Any] = {}
    for name, value in flat.items():
        if name.startswith(prefix + "."):
            *path, last = name[len(prefix) + 1 :].split(".", _NAME_PARTS)
            node = tree
            for part in path:
                if not isinstance(node.get(part), dict):
                    node[part] = {}
                node = node[part]
            node.setdefault(last, value)
    return _listed(tree) if tree else nested(flat.get(prefix))


def _listed(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdecimal() for key in node):
        return [_listed(node[key]) for key in sorted(node, key=lambda key: (len(key), key))]
    return {key: _listed(value) for key, value in node.items()}


def flattened(value: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, item in value.items():
        flat |= flattened(item, f"{prefix}{name}.") if isinstance(item, dict) else {prefix + name: item}
    return flat

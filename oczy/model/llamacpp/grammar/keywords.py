"""Reads a JSON schema's keywords: follows its references, and checks the type of each value."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple
from urllib.parse import unquote

from oczy.model.llamacpp.grammar.rules import Unsupported

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_UNHELD = {"not", "if", "contains", "uniqueItems", "dependencies", "dependentRequired", "dependentSchemas"}
_UNHELD |= {"unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"}
_NOTHING: Mapping[str, Any] = {"type": []}
_MOST_PARTS = 200


class Part(NamedTuple):
    """One of the schemas that a value must satisfy together."""

    schema: Mapping[str, Any]
    above: tuple[int, ...]  # the schemas that led here, with no value in between


def parts_of(schema: Any, root: Any, above: tuple[int, ...] = ()) -> Iterator[Part]:
    """The schema, and all that its `$ref` and `allOf` bring in."""
    if isinstance(schema, bool):
        yield from () if schema else [Part(_NOTHING, above)]
        return
    if not isinstance(schema, Mapping):
        raise Unsupported(f"{schema!r:.40} is not a schema")
    if id(schema) in above:
        raise Unsupported("a $ref leads back to itself")
    if unheld := sorted(
        key for key in _UNHELD & schema.keys() if (key, schema[key]) != ("uniqueItems", False)
    ):
        raise Unsupported(f"{unheld[0]!r} is not supported")
    own = Keywords([Part(schema, above := (*above, id(schema)))])
    yield from own.parts
    others = [_target(each, root) for each in own.all("$ref", str)]
    others += [each for listed in own.all("allOf", list) for each in listed]
    for count, part in enumerate(part for other in others for part in parts_of(other, root, above)):
        if count == _MOST_PARTS:
            raise Unsupported(f"it combines over {_MOST_PARTS} schemas")
        yield part


def _target(reference: str, root: Any) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        raise Unsupported(f"$ref {reference!r:.80} is not a pointer into this schema, such as '#/$defs/name'")
    found = root
    for step in unquote(reference).split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        try:
            found = found[int(name) if isinstance(found, list) else name]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"$ref {reference!r:.80} points at nothing") from None
    return found


class Keywords:
    """Of several schemas that all apply."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = list({id(part.schema): part for part in parts}.values())

    def all(self, name: str, *kinds: type) -> list[Any]:
        values = [part.schema[name] for part in self.parts if part.schema.get(name) is not None]
        for value in values:
            if type(value) not in kinds or (isinstance(value, float) and not isfinite(value)):
                raise Unsupported(f"{name!r} cannot be {value!r:.40}")
        return values

    def counts(self, what: str) -> tuple[int, int | None]:
        """The least and the most "Length", "Items" or "Properties"."""
        least, most = ([int(it) for it in self.all(end + what, int, float)] for end in ("min", "max"))
        if min(least + most, default=0) < 0:
            raise Unsupported(f"min{what} and max{what} cannot be negative")
        return max(least, default=0), min(most, default=None)

    def names(self, keyword: str, *kinds: type) -> list[list[str]]:
        """Each part's list of names. One name may stand for a list."""
        found = [[each] if isinstance(each, str) else each for each in self.all(keyword, *kinds)]
        if not all(isinstance(name, str) for names in found for name in names):
            raise Unsupported(f"{keyword!r} must list strings")
        return found

    @cached_property
    def required(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.names("required", list) for name in names))

    @cached_property
    def declared(self) -> list[str]:
        return list(
            dict.fromkeys([*(name for it in self.all("properties", dict) for name in it), *self.required])
        )

    @cached_property
    def types(self) -> set[str]:
        allowed = set(TYPES)
        for part in self.parts:
            for names in Keywords([part]).names("type", str, list):
                if unknown := sorted(set(names) - set(TYPES)):
                    raise Unsupported(f"there is no type {unknown[0]!r:.40}")
                allowed &= {
                    *names,
                    *["integer"] * ("number" in names),
                    *["null"] * (part.schema.get("nullable") is True),
                }
        return allowed

    @cached_property
    def values(self) -> dict[bytes, Any] | None:
        """What `enum` and `const` leave, by its JSON; None without them."""
        lists = self.all("enum", list) + [[it.schema["const"]] for it in self.parts if "const" in it.schema]
        spelled = [{spell(value): value for value in values} for values in lists]
        if not spelled:
            return None
        return {text: value for text, value in spelled[0].items() if all(text in each for each in spelled)}

    def of_property(self, name: str | None) -> list[Any]:
        """The schemas of its value. None stands for any name that is not declared."""
        schemas = []
        for schema, _ in self.parts:
            declared = schema.get("properties") or {}
            other = schema.get("additionalProperties", True)
            schemas.append(declared.get(name, True if other is None else other))
        return schemas


def spell(value: Any) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise Unsupported(f"{value!a:.40} cannot be written as JSON") from error

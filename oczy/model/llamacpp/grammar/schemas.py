"""From a JSON schema to a grammar. All that the grammar allows is valid; it may leave out some that is."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from oczy.model.llamacpp.grammar.keywords import TYPES, Keywords, Part, parts_of, spell
from oczy.model.llamacpp.grammar.matching import start
from oczy.model.llamacpp.grammar.numbers import Bound, number
from oczy.model.llamacpp.grammar.rules import SPACE, Choice, Node, Option, Repeat, Unsupported, Words
from oczy.model.llamacpp.grammar.strings import FORMATS, string

MOST_OPTIONS = 1000  # properties of an object, alternatives of a union, and tools
_BUDGET = 100_000  # for a request: about one for each schema read, and two for a pattern's character
_JSON_TYPES = {dict: "object", list: "array", str: "string", float: "number", int: "integer", bool: "boolean"}
_NARROWING = (
    "min",
    "max",
    "exclusive",
    "multiple",
    "pattern",
    "propert",
    "additional",
    "required",
    "items",
    "prefix",
)
_STRING: dict[str, Any] = {"type": "string"}
_OBJECT: dict[str, Any] = {"type": "object"}


class _Members(NamedTuple):
    """The required ones come in the schema's order, and the others anywhere among them."""

    required: tuple[Choice, ...]
    optional: tuple[Choice, ...]
    first: bool = True

    def options(self) -> Iterator[Option]:
        comma = () if self.first else (b",", SPACE)
        if self.required:
            yield *comma, self.required[0], _Members(self.required[1:], self.optional, False)
        else:
            yield ()
        for at, member in enumerate(self.optional):
            if member.listed:
                yield *comma, member, _Without(self, at)


class _Without(NamedTuple):
    members: _Members
    written: int  # of the optional ones

    def options(self) -> Iterator[Option]:
        required, optional, _ = self.members
        return _Members(required, optional[: self.written] + optional[self.written + 1 :], False).options()


class Compiler:
    """One for each request, whose schemas share a bound on the work."""

    def __init__(self) -> None:
        self._budget = _BUDGET

    def compile(self, schema: Any, *, only_object: bool = False) -> Node:
        """Raises `Unsupported`, with the place in the schema."""
        self._root = schema
        self._place: list[str] = []
        self._values: dict[object, Choice] = {}
        self._choices: list[Choice] = []  # each after those that it is made of, but for recursion
        try:
            grammar = self._value([schema, _OBJECT if only_object else True])
            self._prune()
        except (RecursionError, OverflowError) as error:
            raise Unsupported("it is nested too deeply, or has too large a number") from error
        except Unsupported as error:
            place = f"at {'.'.join(self._place):.200}: " if self._place else ""
            raise Unsupported(f"{place}{error}") from error
        if not grammar.listed:
            raise Unsupported(f"no {'object' if only_object else 'value'} satisfies it")
        return grammar

    def _spend(self, work: int) -> None:
        self._budget -= work
        if self._budget < 0:
            raise Unsupported("the request's schemas are too large")

    def _choice(self, *options: Option) -> Choice:
        self._choices.append(made := Choice(*options))
        return made

    def _prune(self) -> None:
        """Takes out options that nothing satisfies or that never end, so that no answer is led into one."""
        endless = set(self._choices)

        def ends(node: Node) -> bool:
            if isinstance(node, Repeat):
                return not node.least or ends(node.item)
            return all(map(ends, node.required)) if isinstance(node, _Members) else node not in endless

        before = None
        while before != (before := len(endless)):
            for choice in [each for each in self._choices if each in endless]:
                self._spend(before != len(self._choices))
                if any(all(map(ends, option)) for option in choice.listed):
                    endless.remove(choice)
        for choice in self._choices:
            choice.listed = [option for option in choice.listed if all(map(ends, option))]

    def _keywords(
        self, schemas: Sequence[Any], beside: Sequence[Part] = (), above: tuple[int, ...] = ()
    ) -> Keywords:
        parts = [*beside, *(part for schema in schemas for part in parts_of(schema, self._root, above))]
        keywords = Keywords(parts)
        listed = (
            each for name in ("enum", "required", "properties") for each in keywords.all(name, list, dict)
        )
        self._spend(1 + len(parts) + sum(map(len, listed)) // 5)
        return keywords

    def _value(self, schemas: Sequence[Any], place: str | None = None) -> Choice:
        self._place += [place] if place else []
        keywords = self._keywords(schemas)
        key = frozenset(id(part.schema) for part in keywords.parts if part.schema.keys() != {"$ref"})
        if key not in self._values:
            choice = self._values[key] = Choice()
            choice.listed = self._options(keywords, frozenset())
            self._choices.append(choice)
        if place:
            self._place.pop()
        return self._values[key]

    def _options(self, keywords: Keywords, chosen: frozenset[tuple[int, str]]) -> list[Option]:
        """`chosen` has the unions of which one alternative is among the keywords already."""
        for part in keywords.parts:
            for union in ("anyOf", "oneOf"):
                if (key := (id(part.schema), union)) not in chosen and (
                    listed := Keywords([part]).all(union, list)
                ):
                    if len(listed[0]) > MOST_OPTIONS:
                        raise Unsupported(f"{union!r} has over {MOST_OPTIONS} alternatives")
                    branches = [self._keywords([each], keywords.parts, part.above) for each in listed[0]]
                    if union == "oneOf" and not all(self._apart(*pair) for pair in permutations(branches, 2)):
                        raise Unsupported("the alternatives of 'oneOf' may overlap; use 'anyOf'")
                    return [option for branch in branches for option in self._options(branch, chosen | {key})]
        types, values = keywords.types, keywords.values
        if values is None:
            types = types - {"integer"} if "number" in types else types
            return [option for kind in TYPES if kind in types for option in self._typed(kind, keywords)]
        return self._listed(values, keywords)

    def _apart(self, one: Keywords, other: Keywords, depth: int = 3) -> bool:
        """Whether nothing that is written for one satisfies the other."""
        self._spend(1)
        values, others = one.values, other.values
        if values is not None and others is not None:
            self._spend(len(values) * len(others) // 100)
            return not any(
                a == b and isinstance(a, bool) == isinstance(b, bool)
                for a in values.values()
                for b in others.values()
            )
        if (shared := _types(one) & _types(other)) != {"object"} or not depth:
            return not shared
        if one.declared and set(other.required) - set(one.declared):
            return True
        pairs = (
            [self._keywords(it.of_property(name)) for it in (one, other)]
            for name in one.required
            if name in other.declared
        )
        return any(self._apart(mine, theirs, depth - 1) for mine, theirs in pairs)

    def _listed(self, values: dict[bytes, Any], keywords: Keywords) -> list[Option]:
        types = keywords.types
        kinds = {text: kind for text, value in values.items() if (kind := _type(value)) in types}
        if any(name.startswith(_NARROWING) for part in keywords.parts for name in part.schema):
            self._spend(sum(map(len, kinds)) // 5)
            starts = {kind: start(Choice(*self._typed(kind, keywords))) for kind in set(kinds.values())}
            kinds = {text: kind for text, kind in kinds.items() if starts[kind].ends_after(text)}
        return [(Words(frozenset(kinds)),)] if kinds else []

    def _typed(self, kind: str, keywords: Keywords) -> list[Option]:
        match kind:
            case "object":
                return self._object(keywords)
            case "array":
                return self._array(keywords)
            case "string":
                return self._string(keywords)
            case "boolean":
                return [(b"true",), (b"false",)]
            case "null":
                return [(b"null",)]
        steps = keywords.all("multipleOf", int, float)
        if min(steps, default=1) <= 0:
            raise Unsupported("'multipleOf' must be positive")
        return number(kind == "integer", _bounds(keywords, "Minimum"), _bounds(keywords, "Maximum"), steps)

    def _string(self, keywords: Keywords) -> list[Option]:
        patterns = keywords.all("pattern", str)
        if len(set(patterns)) > 1:
            raise Unsupported("a string can be held to one pattern only")
        patterns += [FORMATS[name] for name in keywords.all("format", str) if name in FORMATS]
        self._spend(2 * sum(map(len, patterns[:1])))
        return string(*keywords.counts("Length"), next(iter(patterns), None))

    def _array(self, keywords: Keywords) -> list[Option]:
        least, most = keywords.counts("Items")
        if most is not None and most < least:
            return []
        layouts = [_layout(Keywords([part])) for part in keywords.parts]
        fixed = max([1, *(len(prefix) for prefix, _ in layouts)])
        fixed = fixed if most is None else min(fixed, most)

        def item(at: int) -> Choice:
            return self._value(
                [prefix[at] if at < len(prefix) else rest for prefix, rest in layouts], "items"
            )

        later = self._choice((b",", SPACE, item(fixed)))
        rest: Node = Repeat(later, max(least - fixed, 0), None if most is None else most - fixed)
        for at in reversed(range(fixed)):
            more: Option = (b",", SPACE, item(at), rest) if at else (item(at), rest)
            rest = self._choice(more) if at < least else self._choice((), more)
        return [(b"[", SPACE, rest, SPACE, b"]")]

    def _object(self, keywords: Keywords) -> list[Option]:
        """With declared properties, only those are written."""
        names, required = keywords.declared, set(keywords.required)
        least, most = keywords.counts("Properties")
        patterns = [each for it in keywords.all("patternProperties", dict) for each in it.items()]
        keys = [_STRING, *keywords.all("propertyNames", dict, bool)]
        if len(names) > MOST_OPTIONS:
            raise Unsupported(f"it has over {MOST_OPTIONS} properties")
        if patterns and (names or len(patterns) > 1):
            raise Unsupported("'patternProperties' is supported with one pattern and no other properties")
        open_ended = patterns or any(keywords.all("additionalProperties", dict, bool))
        if names or (keywords.all("properties", dict) and not open_ended):
            if least > len(required) or (most is not None and most < len(names)):
                raise Unsupported("minProperties and maxProperties are not supported beside 'properties'")
            if any(each not in (True, {}, _STRING) for each in keys):
                raise Unsupported("'propertyNames' is not supported beside 'properties'")
            members = {name: self._member((spell(name),), keywords.of_property(name), name) for name in names}
            needed = tuple(members[name] for name in names if name in required)
            optional = tuple(members[name] for name in names if name not in required)
            return [(b"{", SPACE, _Members(needed, optional), SPACE, b"}")]
        if least > 1:
            raise Unsupported("minProperties above 1 is not supported")
        key, values = self._value(keys), keywords.of_property(None)
        if patterns:
            if len(keys) > 1:
                raise Unsupported("'propertyNames' is not supported beside 'patternProperties'")
            self._spend(2 * len(patterns[0][0]))
            key = self._choice(*string(pattern=patterns[0][0]))
            others = Keywords([it for it in keywords.parts if not it.schema.get("patternProperties")])
            values = [patterns[0][1], *others.of_property(None)]
        member = self._member((key,), values, "*")
        more = Repeat(self._choice((b",", SPACE, member)), 0, most and most - 1)
        inside = self._choice(*[()] * (not least), *[(member, more)] * (most != 0))
        return [(b"{", SPACE, inside, SPACE, b"}")]

    def _member(self, key: Option, schemas: Sequence[Any], place: str) -> Choice:
        return self._choice((*key, b":", SPACE, self._value(schemas, place)))


def _type(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return "integer" if whole else _JSON_TYPES.get(type(value), "null")


def _types(keywords: Keywords) -> set[str]:
    values = keywords.values
    return keywords.types if values is None else set(map(_type, values.values()))


def _layout(keywords: Keywords) -> tuple[list[Any], Any]:
    """The schemas of an array's first items, and of the rest. Older drafts list the first under `items`."""
    (items,) = keywords.all("items", dict, list, bool) or [True]
    if isinstance(items, list):
        return items, next(iter(keywords.all("additionalItems", dict, bool)), True)
    return next(iter(keywords.all("prefixItems", list)), []), items


def _bounds(keywords: Keywords, end: str) -> list[Bound]:
    """In draft 4, the exclusive keyword is a flag on the other."""
    exclusive = keywords.all(f"exclusive{end}", int, float, bool)
    bounds = [(each, any(it is True for it in exclusive)) for each in keywords.all(end.lower(), int, float)]
    return bounds + [(each, True) for each in exclusive if not isinstance(each, bool)]

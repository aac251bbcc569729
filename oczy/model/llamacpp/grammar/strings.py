"""JSON strings: of any text, of a length, or of a regular expression."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from oczy.model.llamacpp.grammar.rules import Choice, Node, Option, Repeat, Unsupported

Ranges = Sequence[tuple[int, int]]  # of code points, with both ends

_DATE = r"[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE += r"|2\d(0[48]|[2468][048]|[13579][26])-02-29"
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
FORMATS = {
    "date": f"^({_DATE})$",
    "time": f"^{_TIME}$",
    "date-time": f"^({_DATE})T{_TIME}$",
    "uuid": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$",
}
_LAST = 0x10FFFF
_LONGEST_PATTERN = 2000
_ASCII = [json.dumps(chr(code))[1:-1].encode() for code in range(0x7F)]
_SAME_LENGTH = [(0x80, 0x7FF), (0x800, 0xD7FF), (0xE000, 0xFFFF), (0x10000, _LAST)]  # in UTF-8
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"[ \t-\r]"}
_CATEGORIES |= {"NOT_DIGIT": r"\D", "NOT_WORD": r"\W", "NOT_SPACE": r"\S"}


class _Span(NamedTuple):
    """The UTF-8 sequences between two of one length."""

    low: bytes
    high: bytes

    def options(self) -> Iterator[Option]:
        low, high, rest = self.low, self.high, len(self.low) - 1
        least, most = b"\x80" * rest, b"\xbf" * rest
        if not rest:
            yield (frozenset(range(low[0], high[0] + 1)),)
        elif low[0] == high[0]:
            yield low[:1], _Span(low[1:], high[1:])
        else:
            yield low[:1], _Span(low[1:], most)
            yield frozenset(range(low[0] + 1, high[0])), _Span(least, most)
            yield high[:1], _Span(least, high[1:])


def _characters(ranges: Ranges) -> Choice:
    codes = {code for low, high in ranges for code in range(low, min(high, 0x7E) + 1)}
    spelled = [_ASCII[code] for code in sorted(codes)]
    options: list[Option] = [(each,) for each in spelled if len(each) > 1]
    if plain := frozenset(each[0] for each in spelled if len(each) == 1):
        options.append((plain,))
    for low, high in ranges:
        parts = ((max(low, first), min(high, last)) for first, last in _SAME_LENGTH)
        options += [(_Span(chr(a).encode(), chr(b).encode()),) for a, b in parts if a <= b]
    if not options:
        raise Unsupported("a set of characters in its pattern is empty")
    return Choice(*options)


_ANY = _characters([(9, 9), (0x20, _LAST)])
_HEX = frozenset(b"0123456789abcdefABCDEF")
_D, _LOW, _HIGH = frozenset(b"dD"), frozenset(b"89abAB"), frozenset(b"cdefCDEF")
_CHARACTER = Choice(
    (_characters([(0x20, _LAST)]),),
    (b"\\", frozenset(b"/bfnrt")),
    (
        b"\\u",
        Choice((_HEX - _D, _HEX), (_D, frozenset(b"01234567")), (_D, _LOW, _HEX, _HEX, b"\\u", _D, _HIGH)),
        _HEX,
        _HEX,
    ),
)


def string(least: int = 0, most: int | None = None, pattern: str | None = None) -> list[Option]:
    """No options if no string fits."""
    if most is not None and most < least:
        return []
    inside = (Repeat(_CHARACTER, least, most),) if pattern is None else _pattern(pattern, least, most)
    return [(b'"', *inside, b'"')]


def _pattern(pattern: str, least: int, most: int | None) -> Option:
    if len(pattern) > _LONGEST_PATTERN:
        raise Unsupported(f"its pattern has over {_LONGEST_PATTERN} characters")
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            _parser.parse(pattern)  # for its errors, which the added groups could hide
            # A pattern is searched for, so any text may stand on a side without an anchor.
            if not re.search(r"(?<![\[\\])\^|\\A", pattern) and most is None:
                pattern = f".*(?:{pattern})"
            if not re.search(r"\$|\\Z", pattern):
                pattern = f"(?:{pattern}).*"
            parsed = _parser.parse(pattern)
    except (re.error, OverflowError) as error:
        raise Unsupported(f"its pattern cannot be read: {error}") from error
    _fit(parsed, least, most)
    return _sequence(parsed, first=True, last=True)


def _fit(parsed: Any, least: int, most: int | None) -> None:
    """Narrows the last repeat of one character, so that every match has such a length."""
    shortest, longest = parsed.getwidth()
    if least <= shortest and (most is None or longest <= most):
        return
    for at, (kind, value) in reversed(list(enumerate(parsed))):
        if kind.name.endswith("_REPEAT") and value[0] < value[1] and value[2].getwidth() == (1, 1):
            shortest, longest = _parser.SubPattern(
                parsed.state, parsed.data[:at] + parsed.data[at + 1 :]
            ).getwidth()
            low, high = (
                max(value[0], least - shortest),
                value[1] if most is None else min(value[1], most - longest),
            )
            if low <= high:
                parsed[at] = kind, (low, high, value[2])
                return
    raise Unsupported("its pattern cannot be held together with minLength and maxLength")


def _sequence(items: Any, *, first: bool, last: bool) -> Option:
    """`first` and `last` say whether an anchor may stand at that end."""
    return tuple(
        _item(kind.name, value, first and at == 0, last and at == len(items) - 1)
        for at, (kind, value) in enumerate(items)
    )


def _item(kind: str, value: Any, first: bool, last: bool) -> Node:
    match kind:
        case "LITERAL":
            return _characters([(value, value)])
        case "NOT_LITERAL":
            return _characters(_others([(value, value)], _LAST))
        case "ANY":
            return _ANY
        case "IN":
            return _characters(_members(value))
        case "BRANCH":
            return Choice(*(_sequence(each, first=first, last=last) for each in value[1]))
        case "SUBPATTERN" if not value[1] and not value[2]:
            return Choice(_sequence(value[3], first=first, last=last))
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, most, item = value
            most = None if most == _parser.MAXREPEAT else most
            if not item.getwidth()[0] and max(least, most or 0) > 1:
                raise Unsupported("its pattern counts repeats of something that may be empty")
            return Repeat(Choice(_sequence(item, first=False, last=False)), least, most)
        case "AT" if (first and "BEGINNING" in value.name) or (last and "_END" in value.name):
            return b""
    raise Unsupported("its pattern has a look-around, a back-reference, a flag or an inner anchor")


def _members(items: Iterable[tuple[Any, Any]]) -> Ranges:
    ranges, negated, last = [], False, _LAST
    for kind, value in items:
        if kind.name == "NEGATE":
            negated = True
        elif kind.name == "CATEGORY":  # dialects agree on these only within ASCII
            category, last = re.compile(_CATEGORIES[value.name.removeprefix("CATEGORY_")]), 0x7E
            ranges += [(code, code) for code in range(0x7F) if category.match(chr(code))]
        else:
            ranges.append(value if kind.name == "RANGE" else (value, value))
    return _others(ranges, last) if negated else ranges


def _others(ranges: Ranges, last: int) -> Ranges:
    """Of the control characters, only tab and newline."""
    others, first = [], 0
    for low, high in sorted([*ranges, (0, 8), (11, 0x1F), (last + 1, _LAST + 1)]):
        if first < low:
            others.append((first, low - 1))
        first = max(first, high + 1)
    return others

"""Counts and users' text, as they are shown to a person."""

import re
from collections.abc import Sequence

# Controls, lone surrogates and non-characters are not valid in SVG. Direction overrides would
# reorder the page's own words around the user's.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # the last four are the first, at full width


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join([*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names)


def printable(text: str) -> str:
    """Control characters as escapes, so that a terminal shows them and does not obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def sanitised(text: str) -> str:
    """Fit for a page. Escaping is left to whatever writes the markup."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def shortened(text: str, length: int, mark: str = "...") -> str:
    return text if len(text) <= length else text[: length - len(mark)] + mark


def without_middle(text: str, length: int) -> str:
    """So many characters, half from each end, around a mark."""
    return text if len(text) <= length else f"{text[: length // 2]}\n[...]\n{text[-length // 2 :]}"


def one_line(text: str, length: int) -> str:
    return shortened(" ".join(text.split()), length)


def quoted(value: object) -> str:
    return shortened(repr(value), 60)


def csv_safe(text: str) -> str:
    """With a leading apostrophe where a spreadsheet would run it as a formula."""
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else text

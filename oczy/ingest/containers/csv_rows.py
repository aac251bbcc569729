"""Rows from a table in text. The header is found by its names, and shows which delimiter is meant."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TextIO

from oczy.core.textfile import BAD_BYTES, NOT_UTF8
from oczy.ingest import limits
from oczy.ingest.containers.lines import numbered_lines
from oczy.ingest.records import BadRecord, DamagedRow, Record

_DELIMITERS = ",;\t|"
TITLE_LINES = 100
_RULE = re.compile(r"[-=:+]{6,}")  # below the header, as sqlcmd and Markdown draw it


class Header(NamedTuple):
    line: int
    delimiter: str
    padded: bool  # a space follows each delimiter
    cells: tuple[str, ...]

    def names(self) -> tuple[str, ...]:
        """Distinct names. Trailing spaces set a repeated one apart, and leave it the same field."""
        names: dict[str, None] = {}
        seen: dict[str, int] = {}
        for number, cell in enumerate(self.cells, 1):
            name = cell or f"column {number}"
            seen[name] = seen.get(name, -1) + 1
            names[name + " " * seen[name]] = None
        return tuple(names)


def possible_headers(head: str) -> Iterator[Header]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARS))
    lines = [
        (number, line) for number, line in enumerate(head.split("\n"), 1) if line.strip(_DELIMITERS + " ")
    ]
    for number, line in lines[:TITLE_LINES]:
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                yield Header(number, delimiter, f"{delimiter} " in line, trimmed(cells))


def find_header(head: str, has_fields: Callable[[tuple[str, ...]], object]) -> Header | None:
    return next((header for header in possible_headers(head) if has_fields(header.cells)), None)


def csv_rows(text: TextIO, header: Header) -> Iterator[Record]:
    """A short row has no key for the cells that it lacks; an empty cell is None."""
    names = header.names()
    lines = _Lines(text, header.line)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=True)
    while True:
        lines.taken, lines.chars = [], 0
        try:
            cells = next(reader, None)
        except (csv.Error, BadRecord) as error:
            # An open quote swallows the rows below it, so those are read again.
            lines.again.extendleft(reversed(lines.taken[1:]))
            cause = 'a quote is not closed, or one inside a cell is not written as ""'
            yield Record(
                f"line {lines.taken[0][0]}", error if isinstance(error, BadRecord) else BadRecord(cause)
            )
            continue
        if cells is None:
            return
        own = trimmed(cells)
        if not any(own) or own == header.cells or (own[1:] and _RULE.fullmatch("".join(own))):
            continue
        place = f"line {lines.taken[0][0]}"
        row = {name: cell or None for name, cell in zip(names, cells, strict=False)}
        if len(own) > len(names):
            cause = f"{len(own)} cells under {len(names)} columns; quote text that holds {header.delimiter!r}"
            yield Record(place, DamagedRow(cause, row))
        elif any(BAD_BYTES in cell for cell in cells):
            yield Record(place, DamagedRow(NOT_UTF8, row))
        else:
            yield Record(place, row)


def trimmed(cells: list[str]) -> tuple[str, ...]:
    kept = [cell.strip().strip("\ufeff\x1a") for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


class _Lines:
    """The lines below the header, with a note of those that the current row took."""

    def __init__(self, text: TextIO, header_line: int) -> None:
        self._lines = (each for each in numbered_lines(text) if each[0] > header_line)
        self.again: deque[tuple[int, str | None]] = deque()
        self.taken: list[tuple[int, str | None]] = []
        self.chars = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        number, line = self.again.popleft() if self.again else next(self._lines)
        self.taken.append((number, line))
        self.chars += len(line or "")
        if line is None or self.chars > limits.RECORD_CHARS:
            raise BadRecord(limits.TOO_LARGE + (", or a quote is not closed" if self.taken[1:] else ""))
        return line

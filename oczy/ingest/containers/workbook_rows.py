"""Rows from an Excel workbook, with each cell as the text that a CSV file would have."""

import datetime
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any
from zipfile import BadZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from oczy.core.display import quoted
from oczy.ingest import limits
from oczy.ingest.containers.csv_rows import TITLE_LINES, Header, trimmed
from oczy.ingest.records import BadFile, BadRecord, Record

# openpyxl has no error of its own for a part that is missing or malformed. SyntaxError is the XML parser's.
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, SyntaxError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, ArithmeticError),
)


def workbook_rows(
    file: IO[bytes],
    room: int,
    choose: Callable[[Sequence[Header]], tuple[Header, bool]],
    passed_over: Callable[[str], None],
) -> Iterator[Record]:
    """`choose` gives a sheet's likeliest header, and whether a format knows it. Only such sheets are read,
    unless there is none."""
    too_large = f"unpacks to more than {room >> 20:,} MiB, the limit for its size"
    place = "whole file"
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = []
        for sheet in book.worksheets:
            rows = _rows(sheet)
            if head := list(islice(rows, TITLE_LINES)):
                header, is_known = choose(
                    [Header(number, "", False, trimmed(cells)) for number, cells in head]
                )
                sheets.append((sheet, header, is_known and sheet.sheet_state == "visible", chain(head, rows)))
        read = [each for each in sheets if each[2]] or sorted(sheets, key=lambda it: len(it[1].cells) < 2)[:1]
        for sheet, *_ in (each for each in sheets if each not in read):
            passed_over(f"sheet {quoted(sheet.title)}")
        for sheet, header, _, numbered in read:
            names, prefix = header.names(), f"sheet {quoted(sheet.title)}, " * (len(sheets) > 1)
            for number, cells in numbered:
                place, size = f"{prefix}row {number}", sum(map(len, cells))
                if (room := room - size) < 0:  # one stored text can stand in every row
                    raise BadFile(too_large, f"from {place}")
                if number <= header.line or trimmed(cells) == header.cells:
                    continue
                named = zip(
                    chain(names, (f"column {at}" for at in range(len(names) + 1, len(cells) + 1))),
                    cells + [""] * (len(names) - len(cells)),
                    strict=True,
                )
                row = {name: cell or None for name, cell in named}
                yield Record(place, row if size <= limits.RECORD_CHARS else BadRecord(limits.TOO_LARGE))
    except _DAMAGE as error:
        raise BadFile(f"a damaged or unfinished workbook ({error})", place) from error


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs write wrong ones, which would cut the table short
    blanks = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else _text(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells
        elif (blanks := blanks + 1 + len(values) // 100) > limits.BLANK_ROWS:
            raise BadFile(f"more than the limit of {limits.BLANK_ROWS:,} blank rows", f"from row {number}")


def _text(value: object) -> str:
    if isinstance(value, str):
        return (unescape(value) if "_x" in value else value).replace("\r\n", "\n")
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

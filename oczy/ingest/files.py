"""A file's records. Its first bytes tell whether it is JSON, JSON Lines, CSV, Parquet or a workbook."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, TextIO

from oczy.core.textfile import BAD_BYTES, NOT_UTF8, open_text
from oczy.ingest import names
from oczy.ingest.columns import Columns
from oczy.ingest.containers.csv_rows import Header, csv_rows, possible_headers
from oczy.ingest.containers.json_records import json_document, json_lines, parse
from oczy.ingest.containers.lines import CHUNK, after_space
from oczy.ingest.envelopes import is_part, records_in
from oczy.ingest.formats.choice import Formats, lacking
from oczy.ingest.records import BadFile, BadRecord, Record, UnknownRecord, WrongEncoding

_COMMENTS = re.compile(r"\A(?:(?:#|//|```)[^\n]*\n\s*)++(?=[\[{])")
_OPENS_AN_ARRAY = re.compile(r'\[\s*(?:[\[\]{"]|(?:null|-?[0-9]+)\s*,|$)')
_OPENS_A_LONG_OBJECT = re.compile(r'\{(?:[^\n]*[\[{,])?[ \t]*\n(?:\s*"|\s*[ \t]\{)')
_OBJECT_ON_A_LINE = re.compile(r'^[ \t]*\{\s*"', re.MULTILINE)
_USUAL = {*names.REQUESTS[0], *names.ANSWERS[0], *names.IDS, *names.TIMES, "request", "answer", "reply"}
_DAMAGED_RECORDS = 100
_DAMAGED_SHARE = 0.01  # of a JSON file's records; with more, its encoding is another


def read_records(
    file: IO[bytes],
    room: int,
    formats: Formats,
    encoding: str | None = None,
    passed_over: Callable[[str], None] = lambda name: None,
) -> Iterator[Record]:
    """It leaves the file open. `WrongEncoding` takes back the records that came before it."""
    for place, value in _values(file, room, formats, encoding, passed_over):
        inner = records_in(value, formats)
        if inner is None:
            yield Record(place, value)
        else:
            yield from (Record(f"{place}, item {number}", item) for number, item in enumerate(inner, 1))


def _values(
    file: IO[bytes], room: int, formats: Formats, encoding: str | None, passed_over: Callable[[str], None]
) -> Iterator[Record]:
    file.seek(0)
    magic = file.read(4)
    file.seek(0)
    if magic == b"PAR1":
        from oczy.ingest.containers.parquet_rows import parquet_rows  # slow to load

        yield from parquet_rows(file, room)
    elif magic == b"PK\x03\x04":  # any other zip has been unpacked
        from oczy.ingest.containers.workbook_rows import workbook_rows  # slow to load

        yield from workbook_rows(file, room, lambda headers: _header(headers, formats), passed_over)
    elif magic == b"SQLi":
        raise BadFile("an SQLite database; export its table of chats or messages as CSV or JSON")
    elif magic == b"\xd0\xcf\x11\xe0":
        raise BadFile("an old or a locked Office file; save it as .xlsx or as CSV UTF-8, with no password")
    else:
        text = open_text(file, encoding)
        try:
            yield from _text_records(text, formats, encoding)
        except UnicodeError as error:  # one that a codec raises without asking the error handler
            raise WrongEncoding(encoding, "whole file") from error
        finally:
            if not file.closed:
                text.detach()


def _text_records(text: TextIO, formats: Formats, encoding: str | None) -> Iterator[Record]:
    head = text.read(CHUNK)
    text.seek(0)
    start = _COMMENTS.sub("", head[after_space(head) :])
    first, _, rest = start.partition("\n")

    is_a_part = partial(is_part, columns=formats.columns)
    if _OPENS_AN_ARRAY.match(start):
        one_a_line = rest.strip() and isinstance(parse(first), list)
        records = json_lines(text) if one_a_line else json_document(text, is_a_part)
    elif start.startswith("{"):
        records = json_document(text, is_a_part) if _OPENS_A_LONG_OBJECT.match(start) else json_lines(text)
    else:
        headers = list(possible_headers(_above_json(head)))
        header, is_known = _header(headers, formats) if headers else (None, False)
        if not is_known and "\0" in head:
            raise BadFile("not JSON, JSONL, CSV, Parquet or .xlsx, nor an archive of them")
        if header and (is_known or not _OBJECT_ON_A_LINE.search(head)):
            yield from _table(text, header, is_known, formats.columns, encoding)
            return
        if not _OBJECT_ON_A_LINE.search(head):
            raise BadFile("it is empty")
        records = json_lines(text)
    spoilt, seen = [], 0
    for seen, record in enumerate(records, 1):
        if isinstance(record.value, BadRecord) and str(record.value) == NOT_UTF8:
            spoilt.append(record.place)
            record = Record(record.place, BadRecord(str(WrongEncoding(encoding, record.place))))
        yield record
        if len(spoilt) > max(_DAMAGED_RECORDS, _DAMAGED_SHARE * seen):
            break
    if len(spoilt) > max(1, _DAMAGED_SHARE * seen):
        raise WrongEncoding(encoding, spoilt[0])


def _table(
    text: TextIO, header: Header, is_known: bool, columns: Columns, encoding: str | None
) -> Iterator[Record]:
    if any(BAD_BYTES in cell for cell in header.cells):
        raise WrongEncoding(encoding, f"line {header.line}")
    if is_known and (clash := columns.layout(header.names()).clash):
        raise BadFile(clash, f"line {header.line}")
    is_empty, spoilt, fits = True, list[str](), False
    for place, value in csv_rows(text, header):
        if isinstance(value, BadRecord) and str(value) == NOT_UTF8:
            spoilt.append(place)
            if len(spoilt) > _DAMAGED_RECORDS:
                raise WrongEncoding(encoding, spoilt[0])
        elif not fits and isinstance(value, dict):  # accents in other rows show that a spoilt one was cut
            fits = not all(cell.isascii() for cell in value.values() if cell)
        is_empty = is_empty and isinstance(value, BadRecord)
        if is_known or not isinstance(value, BadRecord):
            yield Record(place, value)
    if spoilt and not fits:
        raise WrongEncoding(encoding, spoilt[0])
    if is_empty and not is_known:
        cells = dict.fromkeys(header.names())
        yield Record(
            f"line {header.line}", UnknownRecord(lacking(columns.layout(header.names()), cells), cells)
        )


def _header(headers: Sequence[Header], formats: Formats) -> tuple[Header, bool]:
    """The first that a format knows, else the one that looks most like a header."""
    for header in sorted(headers, key=lambda each: len(each.cells) < 2):  # a title may be "Conversations"
        if formats.of(dict(zip(header.cells, header.cells, strict=True))):
            return header, True

    def likeness(header: Header) -> tuple[bool, bool]:
        is_wide = sum(map(bool, header.cells)) > 1
        return is_wide and not _USUAL.isdisjoint(map(names.plain_name, header.cells)), is_wide

    return max(headers, key=likeness), False


def _above_json(head: str) -> str:
    """The keys of a JSON line, split at its commas, can look like a header."""
    found = _OBJECT_ON_A_LINE.search(head)
    return head[: found.start()] if found else head

"""A file's records, whether it is JSON, JSON Lines, CSV or Parquet, which its first bytes tell."""

import re
from collections.abc import Iterator
from typing import IO, Any

from oczy.core.textfile import open_text
from oczy.ingest.columns import Columns, missing_columns, proposals
from oczy.ingest.csv_rows import csv_rows, find_header, possible_headers
from oczy.ingest.formats.choice import Formats
from oczy.ingest.formats.messages import is_message
from oczy.ingest.json_records import json_document, json_lines, parse
from oczy.ingest.lines import CHUNK, after_space
from oczy.ingest.records import BadFile, Record

_COMMENTS = re.compile(r"\A(?:(?:#|//|```)[^\n]*\n\s*)++(?=[\[{])")
_OPENS_AN_ARRAY = re.compile(r'\[\s*(?:[\[\]{"]|(?:null|-?[0-9]+)\s*,|$)')
_OPENS_A_LONG_OBJECT = re.compile(r'\{(?:[^\n]*[\[{,])?[ \t]*\n(?:\s*"|\s*[ \t]\{)')
_OBJECT_ON_A_LINE = re.compile(r'^[ \t]*\{\s*"', re.MULTILINE)


def read_records(file: IO[bytes], room: int, formats: Formats) -> Iterator[Record]:
    for place, value in _values(file, room, formats):
        inner = _wrapped(value, formats)
        if inner is None:
            yield Record(place, value)
        else:
            yield from (Record(f"{place}, item {number}", item) for number, item in enumerate(inner, 1))


def _values(file: IO[bytes], room: int, formats: Formats) -> Iterator[Record]:
    magic = file.read(4)
    file.seek(0)
    if magic == b"PAR1":
        from oczy.ingest.parquet_rows import parquet_rows  # slow to load

        yield from parquet_rows(file, room)
        return
    with open_text(file) as text:
        head = text.read(CHUNK)
        text.seek(0)
        start = _COMMENTS.sub("", head[after_space(head) :])
        first, _, rest = start.partition("\n")
        if _OPENS_AN_ARRAY.match(start):
            one_a_line = rest.strip() and isinstance(parse(first), list)
            yield from json_lines(text) if one_a_line else json_document(text, is_message)
        elif start.startswith("{"):
            yield from (
                json_document(text, is_message) if _OPENS_A_LONG_OBJECT.match(start) else json_lines(text)
            )
        elif header := find_header(
            _above_json(head), lambda names: formats.of(dict(zip(names, names, strict=True)))
        ):
            if layout_clash := formats.columns.layout(header.names()).clash:
                raise BadFile(layout_clash, f"line {header.line}")
            yield from csv_rows(text, header)
        elif _OBJECT_ON_A_LINE.search(head) and "\0" not in head:
            yield from json_lines(text)
        else:
            raise _unreadable(head, formats.columns)


def _above_json(head: str) -> str:
    """The keys of a JSON line, split at its commas, can look like a header."""
    found = _OBJECT_ON_A_LINE.search(head)
    return head[: found.start()] if found else head


def _unreadable(head: str, columns: Columns) -> BadFile:
    if "\0" in head:
        return BadFile("not JSON, JSONL, CSV or Parquet, nor a zip or gzip of them")
    headers = [(header, columns.layout(header.names())) for header in possible_headers(head)]
    if not headers:
        return BadFile("it is empty")
    header, layout = max(
        headers, key=lambda each: (len(each[1].fields) + len(proposals(each[1])), len(each[0].cells) > 1)
    )
    return BadFile(missing_columns(layout), f"line {header.line}")


def _wrapped(value: Any, formats: Formats) -> list[Any] | None:
    """The records of `[...]` on one line, or of an envelope such as `{"data": [...]}`."""

    def holds_records(items: Any) -> bool:
        return isinstance(items, list) and any(
            isinstance(item, dict) and formats.of(item) for item in items[:10]
        )

    if isinstance(value, dict) and "request" not in formats.columns.layout(tuple(value)).fields:
        lists = [items for items in value.values() if holds_records(items)]
        return lists[0] if len(lists) == 1 else None
    return value if holds_records(value) else None

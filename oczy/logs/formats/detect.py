"""Tells a file's format from its first bytes, and a record's shape from its keys."""

import re
from collections.abc import Iterator
from typing import IO, Any

from oczy.logs.columns import SHEET_ID, Columns, Layout, missing_columns, plain_name, proposals
from oczy.logs.formats.chatgpt import is_chatgpt, read_chatgpt
from oczy.logs.formats.csv_rows import csv_rows, find_header, possible_headers
from oczy.logs.formats.json_values import json_document, json_lines, parse
from oczy.logs.formats.messages import is_message, read_messages
from oczy.logs.formats.table import read_row
from oczy.logs.formats.text import CHUNK, after_space, open_text
from oczy.logs.records import BadFile, BadRecord, Chat, Record, Row, is_blank, quoted

_COMMENTS = re.compile(r"\A(?:(?:#|//|```)[^\n]*\n\s*)++(?=[\[{])")
_OPENS_AN_ARRAY = re.compile(r'\[\s*(?:[\[\]{"]|(?:null|-?[0-9]+)\s*,|$)')
_OPENS_A_LONG_OBJECT = re.compile(r'\{(?:[^\n]*[\[{,])?[ \t]*\n(?:\s*"|\s*[ \t]\{)')
_OBJECT_ON_A_LINE = re.compile(r'^[ \t]*\{\s*"', re.MULTILINE)


def read_records(file: IO[bytes], room: int, columns: Columns) -> Iterator[Record]:
    for place, value in _values(file, room, columns):
        inner = _wrapped(value, columns)
        if inner is None:
            yield Record(place, value)
        else:
            yield from (Record(f"{place}, item {number}", item) for number, item in enumerate(inner, 1))


def _values(file: IO[bytes], room: int, columns: Columns) -> Iterator[Record]:
    magic = file.read(4)
    file.seek(0)
    if magic == b"PAR1":
        from oczy.logs.formats.parquet_rows import parquet_rows  # slow to load

        yield from parquet_rows(file, room)
        return
    with open_text(file) as text:
        head = text.read(CHUNK)
        text.seek(0)
        start = _COMMENTS.sub("", head[after_space(head) :])
        first, _, rest = start.partition("\n")
        if _OPENS_AN_ARRAY.match(start):
            one_a_line = rest.strip() and isinstance(parse(first), list)
            yield from json_lines(text) if one_a_line else json_document(text)
        elif start.startswith("{"):
            yield from json_document(text) if _OPENS_A_LONG_OBJECT.match(start) else json_lines(text)
        elif header := find_header(_above_json(head), lambda names: _is_header(columns.layout(names))):
            if layout_clash := columns.layout(header.names()).clash:
                raise BadFile(layout_clash, f"line {header.line}")
            yield from csv_rows(text, header)
        elif _OBJECT_ON_A_LINE.search(head) and "\0" not in head:
            yield from json_lines(text)
        else:
            raise _unreadable(head, columns)


def _above_json(head: str) -> str:
    """The keys of a JSON line, split at its commas, can look like a header."""
    found = _OBJECT_ON_A_LINE.search(head)
    return head[: found.start()] if found else head


def _is_header(layout: Layout) -> bool:
    return "messages" in layout.fields or {"request", "answer"} <= layout.fields.keys()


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


def _wrapped(value: Any, columns: Columns) -> list[Any] | None:
    """The records of `[...]` on one line, or of an envelope such as `{"data": [...]}`."""

    def holds_records(items: Any) -> bool:
        return isinstance(items, list) and any(
            isinstance(item, dict) and (is_chatgpt(item) or _is_header(columns.layout(tuple(item))))
            for item in items[:10]
        )

    if isinstance(value, dict) and "request" not in columns.layout(tuple(value)).fields:
        lists = [items for items in value.values() if holds_records(items)]
        return lists[0] if len(lists) == 1 else None
    return value if holds_records(value) else None


def interpret(value: Any, columns: Columns) -> Row | Chat | None:
    """None for a blank row."""
    if isinstance(value, BadRecord):
        raise value
    if isinstance(value, list) and any(map(is_message, value)):
        value = {"messages": value}
    if not isinstance(value, dict):
        raise BadRecord(f"should be an object (got {quoted(value)})")
    if len(value) > 1 and all(map(is_blank, value.values())):
        return None
    layout = columns.layout(tuple(value))
    if any(plain_name(name) == plain_name(SHEET_ID) for name in layout.others):
        raise BadFile("a label sheet, not a log; read it with `oczy label DATASET --read FILE`")
    if layout.clash:
        raise BadRecord(layout.clash)
    listed = layout.get(value, "messages")
    if not is_blank(layout.get(value, "request")) and "answer" in layout.fields:
        return read_row(value, layout)
    if is_chatgpt(value):
        return read_chatgpt(value)
    if "messages" not in layout.fields:
        return read_row(value, layout)
    if isinstance(listed, str) and listed.lstrip().startswith("["):  # JSON in a table's cell
        listed = parse(listed)
        if isinstance(listed, BadRecord):
            raise listed
    return read_messages(listed, value, layout, columns)

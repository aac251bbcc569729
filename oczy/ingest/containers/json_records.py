"""Records from JSON: one a line, the items of an array, or objects one after another.

Streaming parsers stop for good at a syntax error. Here the standard parser reads one record at a time,
so that reading can go on after a bad one.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TextIO

from oczy.core.json_values import RefusedJson, StrictJson
from oczy.core.textfile import BAD_BYTES, NOT_UTF8
from oczy.ingest import limits
from oczy.ingest.containers.lines import CHUNK, after_space, numbered_lines
from oczy.ingest.records import BadFile, BadRecord, Record

_OUTSIDE_A_STRING = re.compile(r'"|[\[{]+|[\]}]+|,|\n[ \t]*')
_REST_OF_A_STRING = re.compile(r'(?:[^"\\\n]++|\\.)*+')
_MARGIN = 256  # more than any token that a chunk's end can cut, but for a string
_IN_A_DOCUMENT = StrictJson(equal_repeats=True)
_ON_A_LINE = StrictJson(equal_repeats=True, raw_tabs=True)


def _decoded(decoder: StrictJson, text: str, start: int) -> tuple[Any, int]:
    value, end = decoder.raw_decode(text, start)
    if end - start > limits.RECORD_CHARS:
        raise RefusedJson(limits.TOO_LARGE)
    if BAD_BYTES in text[start:end]:
        raise RefusedJson(NOT_UTF8)
    return value, end


def parse(line: str) -> Any:
    """One JSON value, or the BadRecord that says why it is none."""
    try:
        value, end = _decoded(_ON_A_LINE, line, after_space(line))
    except json.JSONDecodeError as error:
        return BadRecord(f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    except RefusedJson as error:
        return BadRecord(str(error))
    if line[end:].strip() not in ("", ",", "\x1a"):
        return BadRecord(f"not JSON: more text follows at column {end + 1}")
    return value


def json_lines(text: TextIO) -> Iterator[Record]:
    for number, line in numbered_lines(text):
        if line is None:
            yield Record(f"line {number}", BadRecord(limits.TOO_LARGE))
        elif line.strip(" \t\n\ufeff\x1a"):
            yield Record(f"line {number}", parse(line.rstrip("\n")))


def json_document(text: TextIO, is_part: Callable[[Any], bool]) -> Iterator[Record]:
    """An array is read item by item, unless its first `is_part` of a record, as one message of a list is."""
    window = _Window(text)
    number, in_array = 0, False
    while char := window.next_char():
        if char == "[" and not in_array and not is_part(window.first_item()):
            in_array = True
            window.advance(window.at + 1)
        elif char == "," or (char == "]" and in_array):
            in_array = in_array and char == ","
            window.advance(window.at + 1)
        else:
            number += 1
            yield Record(f"record {number} (line {window.line})", window.value())
    if in_array:
        raise BadFile("the file ends before its array does; is it unfinished?", f"line {window.line}")


class _Window:
    """The part of a text that holds the current record."""

    def __init__(self, text: TextIO) -> None:
        self._source = text
        self._text = ""
        self._indent: int | None = 0  # None once the line has more than space
        self.at = 0
        self.line = 1

    def _read(self, chars: int = CHUNK) -> bool:
        more = self._source.read(chars)
        if more:
            self._text, self.at = self._text[self.at :] + more, 0
        return bool(more)

    def advance(self, to: int) -> None:
        passed = self._text[self.at : to]
        self.line += passed.count("\n")
        _, new_line, tail = passed.rpartition("\n")
        before = 0 if new_line else self._indent
        self._indent = None if before is None or tail.strip() else before + len(tail)
        self.at = to

    def next_char(self) -> str:
        self.advance(after_space(self._text, self.at))
        while self.at == len(self._text) and self._read():
            self.advance(after_space(self._text, self.at))
        return self._text[self.at : self.at + 1]

    def first_item(self) -> Any:
        if len(self._text) - self.at < CHUNK // 2:
            self._read()
        with suppress(json.JSONDecodeError, RefusedJson):
            return _decoded(_IN_A_DOCUMENT, self._text, after_space(self._text, self.at + 1))[0]

    def value(self) -> Any:
        while True:
            held = len(self._text) - self.at
            try:
                value, end = _decoded(_IN_A_DOCUMENT, self._text, self.at)
            except json.JSONDecodeError as error:
                if error.msg.startswith("Unterminated") or error.pos > len(self._text) - _MARGIN:
                    if held > limits.RECORD_CHARS:
                        return self._skipped(limits.TOO_LARGE)
                    if self._read(max(CHUNK, min(3 * held, limits.RECORD_CHARS - held + 1))):
                        continue
                line = self.line + self._text.count("\n", self.at, error.pos)
                return self._skipped(f"not JSON: {error.msg.removesuffix(' at')} at line {line}")
            except RefusedJson as error:
                return self._skipped(str(error))
            self.advance(end)
            return value

    def _skipped(self, cause: str) -> BadRecord:
        """Moves to where the brackets close or, if they never do, to the next record at the same indent."""
        indent, depth, in_string = self._indent, 0, False
        if self._text[self.at] not in '[{"':
            self.advance(self.at + 1)
        while True:
            ended = len(self._text) - self.at < 2 * _MARGIN and not self._read()
            if self.at >= len(self._text):
                return BadRecord(cause)
            if in_string:
                rest = _REST_OF_A_STRING.match(self._text, self.at)
                end = rest.end() if rest else self.at
                # It goes on past the window, or ends with a quote, or with its line if that is missing.
                in_string = not ended and self._text[end : end + 2] in ("", "\\")
                self.advance(end + (not in_string and self._text[end : end + 1] in ('"', "\\")))
                continue
            token = _OUTSIDE_A_STRING.search(self._text, self.at)
            if not token:
                self.advance(len(self._text))
            elif token.end() == len(self._text) and token.start() > self.at:
                self.advance(token.start())  # the window's end may have cut it
            elif token[0][0] in "]}" and len(token[0]) >= depth:
                self.advance(token.start() + depth)
                return BadRecord(cause)
            else:
                self.advance(token.end())
                kind = token[0][0]
                in_string = kind == '"'
                depth += len(token[0]) * ((kind in "[{") - (kind in "]}"))
                opens_record = kind == "\n" and self._indent == indent and self._text.startswith("{", self.at)
                if opens_record or (kind in ",\n" and not depth):
                    return BadRecord(cause)

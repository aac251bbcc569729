"""Bytes as lines of text. A byte that cannot be decoded spoils its own record and no other."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import IO, TextIO

from oczy.logs import limits
from oczy.logs.records import BadFile

NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
CHUNK = 1 << 18

# No decoder yields a lone surrogate for good bytes, so it can stand for bad ones.
_BAD_BYTES = "\udcff"
codecs.register_error("oczy.mark", lambda error: (_BAD_BYTES, getattr(error, "end", 0)))
_SPACE = re.compile(r"[\s\ufeff]*")


def open_text(file: IO[bytes]) -> TextIO:
    """With every line ending as a line feed."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors="oczy.mark")


def has_bad_bytes(text: str) -> bool:
    return _BAD_BYTES in text


def after_space(text: str, start: int = 0) -> int:
    """Files that were joined have byte-order marks in the middle, which count as space."""
    match = _SPACE.match(text, start)
    return match.end() if match else start


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str | None]]:
    """None stands for a line that is too large, which is never held whole."""
    number = blanks = 0
    while line := text.readline(limits.RECORD_CHARS + 1):
        number += 1
        blanks = blanks + 1 if line.isspace() else 0
        if blanks > limits.BLANK_ROWS:
            raise BadFile(f"more than the limit of {limits.BLANK_ROWS:,} blank lines", f"from line {number}")
        if len(line) <= limits.RECORD_CHARS:
            yield number, line
            continue
        while line and not line.endswith("\n"):
            line = text.readline(CHUNK)
        yield number, None

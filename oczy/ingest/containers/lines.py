"""A text as lines, within the limits of an import."""

import re
from collections.abc import Iterator
from typing import TextIO

from oczy.ingest import limits
from oczy.ingest.records import BadFile

CHUNK = 1 << 18
_SPACE = re.compile(r"[\s\ufeff]*")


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

"""Reads the text and JSON files that users give us, however their editor saved them."""

import codecs
import io
import json
from pathlib import Path
from typing import IO, Any

from oczy.core.errors import OczyError
from oczy.core.json_values import RefusedJson, StrictJson

NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
# No decoder yields a lone surrogate for good bytes, so it can mark bad ones, which spoil only their record.
BAD_BYTES = "\udcff"
codecs.register_error("oczy.mark", lambda error: (BAD_BYTES, getattr(error, "end", 0)))


def open_text(file: IO[bytes], encoding: str | None = None) -> io.TextIOWrapper:
    """UTF-8, -16 or -32 as its start shows, or else as named, with every line ending as a line feed."""
    start = file.read(4)
    file.seek(0)
    shown = json.detect_encoding(start)
    return io.TextIOWrapper(file, encoding if encoding and shown == "utf-8" else shown, errors="oczy.mark")


def read_text(path: Path) -> str:
    try:
        text = open_text(io.BytesIO(path.read_bytes())).read()
    except OSError as error:
        raise OczyError(f"{path}: cannot be read ({error.strerror})") from error
    if BAD_BYTES in text:
        line = text.count("\n", 0, text.index(BAD_BYTES)) + 1
        raise OczyError(f"{path}: line {line}: {NOT_UTF8}")
    return text


def read_json(path: Path) -> Any:
    try:
        return StrictJson().decode(read_text(path))
    except json.JSONDecodeError as error:
        raise OczyError(
            f"{path}: line {error.lineno}, column {error.colno}: not JSON: {error.msg}"
        ) from error
    except RefusedJson as error:
        raise OczyError(f"{path}: {error}") from error

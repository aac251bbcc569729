"""Reads the text and JSON files that users give us, however their editor saved them."""

import json
from pathlib import Path
from typing import Any

from oczy.errors import OczyError


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 or -32 where the bytes show it. Any other encoding would be a guess."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OczyError(f"{path}: cannot be read ({error.strerror})") from error
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OczyError(f"{path}: line {line}: not UTF-8 text; save the file as UTF-8") from error


def read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                first = json.dumps(seen[key])[:60]
                raise OczyError(f"{path}: '{key}' is given twice in one object, first as {first}")
            seen[key] = value
        return seen

    try:
        return json.loads(read_text(path), object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise OczyError(
            f"{path}: line {error.lineno}, column {error.colno}: not JSON: {error.msg}"
        ) from error
    except RecursionError as error:
        raise OczyError(f"{path}: nested too deeply") from error

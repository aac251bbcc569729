"""JSON as oczy takes it from users, and values as JSON can hold them."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from oczy.core.display import quoted

_NESTING = 100
_SURROGATE = re.compile("[\ud800-\udfff]")


class RefusedJson(Exception):
    """Well formed, but ambiguous or past a limit. The message is the cause."""


class StrictJson(json.JSONDecoder):
    def __init__(self, *, equal_repeats: bool = False, raw_tabs: bool = False) -> None:
        """`equal_repeats` lets a key come twice with one value, and `raw_tabs` lets strings hold those."""
        super().__init__(object_pairs_hook=self._object, strict=not raw_tabs)
        self._equal_repeats = equal_repeats

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            value, end = super().raw_decode(s, idx)
            if s.count("[", idx, end) + s.count("{", idx, end) <= _NESTING or _depth(value) <= _NESTING:
                return value, end
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise RefusedJson("holds a number with thousands of digits") from None
        except RecursionError:
            pass
        raise RefusedJson(f"nested deeper than the limit of {_NESTING} levels")

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs):
            seen: dict[str, Any] = {}
            for key, value in pairs:
                if key in seen and not (self._equal_repeats and value in [seen[key]]):
                    raise RefusedJson(
                        f"{quoted(key)} is given twice in one object, first as {quoted(seen[key])}"
                    )
                seen[key] = value
        return content


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, items), default=0) if isinstance(value, dict | list) else 0


def loads_or_none(data: str | bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def valid(text: str) -> str:
    """JSON can spell half of a character, as loggers do that cut a text inside an emoji."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def plain(value: Any, other: Callable[[Any], str] = str) -> Any:
    """JSON has no NaN, no infinity and no decimal type. `other` writes what else it lacks as text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): plain(item, other) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, other) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return other(value)

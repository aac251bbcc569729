"""The records of a file, what can be wrong with one, and how a user's values become stored text."""

import base64
import datetime
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from oczy.core.display import printable, quoted
from oczy.core.json_values import plain, valid
from oczy.ingest import limits


class BadRecord(Exception):
    """One record cannot be used. The message is the cause."""


class UnknownRecord(BadRecord):
    """No format recognises it."""

    def __init__(self, cause: str, cells: Mapping[str, Any]) -> None:
        super().__init__(cause)
        self.cells = cells


class BadFile(Exception):
    """A file, or the rest of it, cannot be read."""

    def __init__(self, cause: str, place: str = "whole file") -> None:
        super().__init__(cause)
        self.place = place


class RefusedFile(BadFile):
    """None of the file is kept, not even the records before the fault."""


class WrongEncoding(RefusedFile):
    """To keep the rows that have no accent would be to lose the rest."""

    def __init__(self, encoding: str | None, place: str) -> None:
        advice = "" if encoding else ", or import it on its own with --encoding"
        super().__init__(f"not {encoding or 'UTF-8'} text; save the file as UTF-8{advice}", place)


class Record(NamedTuple):
    place: str
    value: Any  # a row's cells by column, a JSON value, or the BadRecord that stands in for either


class DamagedRow(BadRecord):
    """A row whose cells can be told apart, so that it can keep its position in its conversation."""

    def __init__(self, cause: str, cells: dict[str, Any]) -> None:
        super().__init__(cause)
        self.cells = cells


class Rejection(NamedTuple):
    file: str
    place: str
    cause: str

    def __str__(self) -> str:
        return printable(f"{self.file}: {self.place}: {self.cause}")


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: object, what: str) -> str:
    if isinstance(value, str):
        return valid(value)
    if is_blank(value):
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadRecord(f"the {what} is not UTF-8 text") from None
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return str(value)
    raise BadRecord(f"the {what} should be text (got {quoted(value)})")


def as_id(value: object) -> str | None:
    if isinstance(value, dict) and "$oid" in value:  # MongoDB's
        value = value["$oid"]
    if isinstance(value, float) and value.is_integer():  # a column of integers with a blank among them
        value = int(value)
    text = as_text(value if isinstance(value, Decimal) else plain(value, _spelled), "conversation id").strip()
    if len(text) > limits.ID_CHARS:
        raise BadRecord(f"the conversation id is longer than the limit of {limits.ID_CHARS} characters")
    return text or None


def as_extra(columns: Mapping[str, Any]) -> str | None:
    """A blank cell, a null and an absent key are one and the same."""
    kept = {name: value for name, value in plain(dict(columns), _spelled).items() if value is not None}
    return valid(json.dumps(kept, ensure_ascii=False, sort_keys=True)) if kept else None


def _spelled(value: object) -> str:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)

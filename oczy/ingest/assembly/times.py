"""When each record was written. A file's dates show together whether the day or the month comes first."""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

from oczy.core.dates import UNIX_ZERO, day_and_month, read_date
from oczy.ingest.nested import first
from oczy.ingest.records import is_blank


class Time(NamedTuple):
    seconds: float | None = None
    if_day_first: float | None = None  # if that is another time
    shows_day_first: bool | None = None


def read_time(value: Any) -> Time:
    if isinstance(value, dict):  # MongoDB's and Firestore's
        return read_time(first(*map(value.get, ("$date", "$numberLong", "_seconds", "seconds"))))
    if is_blank(value):
        return Time()
    text = value.isoformat() if isinstance(value, date) else " ".join(str(value).split())
    pair = day_and_month(text)
    if pair and max(pair) > 12:
        return Time(_seconds(text, pair[0] > 12), shows_day_first=pair[0] > 12)
    if pair and pair[0] != pair[1]:
        return Time(_seconds(text, False), _seconds(text, True))
    seconds = _seconds(text, False)
    return Time(as_number(text) if seconds is None else seconds)


def as_number(value: Any) -> float | None:
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def spelled(value: Any) -> Any:
    """A count of nanoseconds as a person would read it."""
    seconds = None if isinstance(value, str) and not value.isdigit() else read_time(value).seconds
    return (
        (UNIX_ZERO + timedelta(seconds=seconds)).isoformat() + "Z"
        if seconds and 1e9 < seconds < 5e9
        else value
    )


def agree(times: Sequence[tuple[float, float]]) -> bool:
    """Whether two readings of the same dates put them in the same order."""
    return [second for _, second in sorted(times)] == sorted(second for _, second in times)


def _seconds(text: str, day_first: bool) -> float | None:
    found = read_date(text, day_first)
    return None if found is None else (found - UNIX_ZERO).total_seconds()

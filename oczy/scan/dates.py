"""The values of a column of dates, however they are spelt, as times in UTC."""

import re
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from dateutil import parser

from oczy.core.display import quoted
from oczy.core.errors import OczyError

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?\d\d")
_NUMBER = re.compile(r"(?!(?:19|20)\d{6}(?:\d{6})?$)\d+(\.\d*)?(e\+?\d+)?", re.IGNORECASE)  # not 20261207
# What dateutil refuses or misreads in the times that JavaScript, Go and web servers print: a zone's name
# after its offset, a name before it (which turns its sign), and a colon between the year and the hour.
_NOISE = re.compile(r"(?<=[+-]\d{4}) [(A-Z].*|(?:GMT|UTC)(?=[+-]\d)|(?<=/\d{4}):")
_YEARS = range(2010, 2100)  # any other is more likely an amount or a duration
_NO_DATE = datetime(1, 1, 1)  # fills in what a value lacks, or today's date would
_SPREADSHEET_ZERO, _UNIX_ZERO = datetime(1899, 12, 30), datetime(1970, 1, 1)
_UNITS = ((1e5, 86400), (1e10, 1), (1e13, 1e-3), (1e16, 1e-6), (1e19, 1e-9))  # below this size, in seconds


def read_dates(values: Iterable[str], column: str, day_first: bool | None) -> dict[str, datetime | None]:
    """By value, with None for what is no date. A time without an offset is taken as UTC."""
    distinct = dict.fromkeys(values)
    either_way = {text: found for text in distinct if (found := _DAY_AND_MONTH.search(text))}
    if day_first is None:
        day_first = _is_day_first(either_way, column)
    with warnings.catch_warnings(action="ignore", category=parser.UnknownTimezoneWarning):
        return {text: _read(text, day_first and text in either_way) for text in distinct}


def _is_day_first(found: dict[str, re.Match[str]], column: str) -> bool:
    day_first, month_first = (any(int(each[at]) > 12 for each in found.values()) for at in (1, 2))
    unclear = next((text for text, each in found.items() if int(each[1]) != int(each[2])), None)
    if unclear and day_first == month_first:
        raise OczyError(
            f"column {quoted(column)}: its dates, such as {quoted(unclear)}, do not show whether the day or "
            "the month comes first; add --set scan.day_first=true or --set scan.day_first=false"
        )
    return day_first


def _read(text: str, day_first: bool) -> datetime | None:
    try:
        if _NUMBER.fullmatch(text):
            seconds = next((unit for limit, unit in _UNITS if float(text) < limit), 1)
            zero = _SPREADSHEET_ZERO if seconds > 1 else _UNIX_ZERO
            time = zero + timedelta(seconds=float(text) * seconds)
        else:
            time = parser.parse(_NOISE.sub(" ", text), default=_NO_DATE, dayfirst=day_first)
        time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None
    return time if time.year in _YEARS else None

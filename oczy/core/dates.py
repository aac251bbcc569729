"""A date or a time, as databases, spreadsheets and loggers spell it."""

import re
import warnings
from datetime import UTC, datetime, timedelta

from dateutil import parser

# The plain names of the columns that usually hold a turn's time, the likeliest first.
TIME_COLUMNS = (
    *("timestamp", "createdat", "servedat", "createtime", "created", "datetime", "date", "sentat"),
    *("starttime", "ts", "time"),
)
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?\d\d")
_NUMBER = re.compile(r"(?!(?:19|20)\d{6}(?:\d{6})?$)\d+([.,]\d*)?(e\+?\d+)?", re.IGNORECASE)  # not 20261207
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-][\d:]+)?)?")
# What dateutil refuses or misreads in the times that JavaScript, Go and web servers print: a zone's name
# after its offset, a name before it (which turns its sign), and a colon or an @ before the hour.
_NOISE = re.compile(r"(?<=[+-]\d{4}) [(A-Z].*|(?:GMT|UTC)(?=[+-]\d)|(?<=/\d{4}):|@|\b[A-Z]\w+/[A-Z][\w/]+$")
_DOTTED_CLOCK = re.compile(r"(?<=\d )(\d\d?)\.(\d\d)\.(\d\d)(?!\d)")  # Oracle's, and some locales'
_YEARS = range(2010, 2100)  # any other is more likely an amount or a duration
_LONGEST = 100
_NO_DATE = datetime(1, 1, 1)  # fills in what a value lacks, or today's date would
_SPREADSHEET_ZERO, UNIX_ZERO = datetime(1899, 12, 30), datetime(1970, 1, 1)
_UNITS = ((1e5, 86400), (1e10, 1), (1e13, 1e-3), (1e16, 1e-6), (1e19, 1e-9))  # below this size, in seconds


def day_and_month(text: str) -> tuple[int, int] | None:
    """The two numbers of a date such as 03/04/2026, which may stand in either order."""
    found = _DAY_AND_MONTH.search(text)
    return (int(found[1]), int(found[2])) if found else None


def read_date(text: str, day_first: bool) -> datetime | None:
    """In UTC, which a time without an offset is taken to be. None if it is no date."""
    if len(text) > _LONGEST:
        return None
    try:
        if _ISO.fullmatch(text):  # thirty times as fast as dateutil
            time = datetime.fromisoformat(text)
        elif _NUMBER.fullmatch(text):
            number = float(text.replace(",", "."))
            seconds = next((unit for limit, unit in _UNITS if number < limit), 1)
            time = (_SPREADSHEET_ZERO if seconds > 1 else UNIX_ZERO) + timedelta(seconds=number * seconds)
        else:
            with warnings.catch_warnings(action="ignore", category=parser.UnknownTimezoneWarning):
                day_first = day_first and day_and_month(text) is not None
                text = _DOTTED_CLOCK.sub(r"\1:\2:\3", _NOISE.sub(" ", text))
                time = parser.parse(text, default=_NO_DATE, dayfirst=day_first)
        time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, ArithmeticError):
        return None
    return time if time.year in _YEARS else None

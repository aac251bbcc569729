"""The values of a column of dates, which together show whether the day or the month comes first."""

from collections.abc import Iterable
from datetime import datetime

from oczy.core.dates import day_and_month, read_date
from oczy.core.display import quoted
from oczy.core.errors import OczyError


def read_dates(values: Iterable[str], column: str, day_first: bool | None) -> dict[str, datetime | None]:
    """By value, with None for what is no date. A time without an offset is taken as UTC."""
    distinct = dict.fromkeys(values)
    if day_first is None:
        either_way = {text: found for text in distinct if (found := day_and_month(text))}
        day_first = _is_day_first(either_way, column)
    return {text: read_date(text, day_first) for text in distinct}


def _is_day_first(found: dict[str, tuple[int, int]], column: str) -> bool:
    day_first, month_first = (any(each[at] > 12 for each in found.values()) for at in (0, 1))
    unclear = next((text for text, (first, second) in found.items() if first != second), None)
    if unclear and day_first == month_first:
        raise OczyError(
            f"column {quoted(column)}: its dates, such as {quoted(unclear)}, do not show whether the day or "
            "the month comes first; add --set scan.day_first=true or --set scan.day_first=false"
        )
    return day_first

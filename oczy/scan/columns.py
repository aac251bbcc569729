"""The user's own columns that a scan slices by: the time of a turn, and those that `--by` names."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from oczy.core.dates import TIME_COLUMNS
from oczy.core.display import first_few, printable, quoted
from oczy.core.errors import OczyError
from oczy.core.settings import ScanSettings
from oczy.ingest.names import folded, plain_name
from oczy.scan.dates import read_dates

_NAMES_SHOWN = 20


class Columns:
    """Made from each turn's conversation, position and `extra`. A nested field is named as metadata.model."""

    def __init__(self, turns: Iterable[tuple[str, int, str | None]], settings: ScanSettings) -> None:
        self._settings = settings
        asked = {plain_name(name) for name in (*(settings.by or ()), settings.time or "")}
        self._names: dict[str, str] = {}  # by plain name, as first spelt
        self._values: dict[str, dict[int, str]] = {}  # by plain name, and then by row
        self._size = 0
        for row, (conversation, position, extra) in enumerate(turns):
            own = {"conversation_id": conversation, "position": position}
            for name, value in _fields(json.loads(extra or "{}") | own):
                self._names.setdefault(key := plain_name(name), name)
                if (key in asked or _last_part(name) in TIME_COLUMNS) and (text := _text(value)):
                    self._values.setdefault(key, {})[row] = text
            self._size = row + 1

    def slices(self) -> dict[str, list[str | None]]:
        """Each `by` column's values. One in several cases or Unicode forms takes the commonest."""
        found = {}
        for key in (self._key(name, "--by") for name in self._settings.by or ()):
            values = self._values.get(key, {})
            spelling = {folded(text): text for text, _ in Counter(values.values()).most_common()[::-1]}
            found[self._names[key]] = [spelling.get(folded(values.get(row, ""))) for row in range(self._size)]
        return found

    def times(self) -> tuple[list[datetime | None], list[str | None]]:
        """Each turn's time, and the column that it is from or that held something else than a date."""
        named = self._settings.time
        times: list[datetime | None] = [None] * self._size
        sources: list[str | None] = [None] * self._size
        for key in [self._key(named, "scan.time")] if named else self._usual_times():
            values = {row: text for row, text in self._values.get(key, {}).items() if not sources[row]}
            # Files may name the time differently, but a column that mostly stands beside it is another time.
            if 2 * len(values) < len(self._values.get(key, {})):
                continue
            dates = read_dates(values.values(), self._names[key], self._settings.day_first)
            if named or 2 * sum(dates[text] is not None for text in values.values()) >= len(values):
                for row, text in values.items():
                    times[row], sources[row] = dates[text], self._names[key]
        if named and not any(times):
            raise OczyError(f"scan.time: no value of column {quoted(named)} is a date")
        return times, sources

    def _usual_times(self) -> list[str]:
        """The likeliest first. A nested one, such as user.created_at, may be the time of something else."""
        keys = [
            key for usual in TIME_COLUMNS for key in self._values if _last_part(self._names[key]) == usual
        ]
        return sorted(keys, key=lambda key: self._names[key].count("."))

    def _key(self, name: str, flag: str) -> str:
        if plain_name(name) not in self._names:
            known = printable(first_few(list(self._names.values()), _NAMES_SHOWN))
            raise OczyError(f"{flag}: the logs have no column {quoted(name)}; choose from {known}")
        return plain_name(name)


def _fields(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from _fields(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _last_part(name: str) -> str:
    return plain_name(name.rpartition(".")[2])


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return " ".join((value or "").split())
    return json.dumps(value, ensure_ascii=False).removesuffix(".0")

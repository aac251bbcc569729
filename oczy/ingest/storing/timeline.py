"""Makes room for turns that are older than the stored ones."""

import sqlite3
from collections.abc import Sequence

from oczy.ingest.identity import turn_key
from oczy.ingest.shapes import Arrival
from oczy.ingest.storing.stored import StoredTurns
from oczy.ingest.storing.writing import Writer


class Timeline:
    def __init__(self, db: sqlite3.Connection, writer: Writer) -> None:
        self._db = db
        self._writer = writer
        self.moved = 0  # turns

    def add_timed(self, stored: StoredTurns, turns: Sequence[Arrival], *, may_regenerate: bool) -> bool:
        """Turns that are older than stored ones go before those. False if times cannot settle it."""
        arriving = {(each.time, turn_key(each.turn)): each for each in turns if each.time is not None}
        if len(arriving) < len(turns) or not (timeline := stored.timeline()):
            return False
        new = arriving.keys() - set(timeline)
        if may_regenerate and any(stored.has_request(arriving[each].turn.request) for each in new):
            return False
        times, keys = map(set, zip(*timeline, strict=True))
        # Stored text at another time may be that turn, as another file dates it.
        is_unclear = len(new) == len(arriving) and all(key in keys for _, key in new)
        if is_unclear and len(new) == 1:
            ((time, key),) = new
            is_unclear = any(old == key and _is_a_time_zone(time - at) for at, old in timeline)
        is_rounded = any(
            key == old and abs(time - at) < 60 and (at, old) not in arriving
            for time, key in new
            if key in keys
            for at, old in timeline
        )
        if (
            is_unclear
            or is_rounded
            or len(set(timeline)) < len(timeline)
            or any(time in times for time, _ in new)
        ):
            return False
        merged = sorted([*timeline, *(each for each in arriving if each in new)], key=lambda each: each[0])
        positions = {each: position for position, each in enumerate(merged)}
        for old, each in reversed(list(enumerate(timeline))):
            if positions[each] != old:
                self._move(stored.id, old, positions[each])
        stored = StoredTurns(self._db, stored.id)
        for each, arrival in arriving.items():
            self._writer.keep(stored, positions[each], arrival)
        return True

    def with_room_before(self, stored: StoredTurns, turns: Sequence[Arrival]) -> StoredTurns:
        """A history that had lost its start was stored first, and these turns lead up to it."""
        keys = [turn_key(each.turn) for each in turns]
        if (first := stored.key(0)) not in keys[1:] or stored.find(keys[0], 0):
            return stored
        start = keys.index(first)
        if any(stored.key(at) not in (None, key) for at, key in enumerate(keys[start:])):
            return stored
        for position in reversed(range(stored.end)):
            self._move(stored.id, position, position + start)
        return StoredTurns(self._db, stored.id)

    def _move(self, conversation_id: str, old: int, new: int) -> None:
        self._writer.move(conversation_id, old, new)
        self._db.execute(
            "UPDATE turns SET branch_at = ? WHERE conversation_id = ? AND position < 0 AND branch_at = ?",
            [new, conversation_id, old],
        )
        self.moved += 1


def _is_a_time_zone(seconds: float) -> bool:
    return abs(seconds) <= 14 * 3600 and (seconds + 60) % 1800 < 120

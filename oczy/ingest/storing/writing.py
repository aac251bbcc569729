"""Writes and moves one conversation's turns, and notes in a temporary table which the import kept."""

from collections.abc import Callable, Sequence

from oczy.datasets.dataset import Counts, Dataset
from oczy.datasets.schema import FORMAT
from oczy.ingest.identity import turn_key, updated
from oczy.ingest.shapes import Arrival, Label, Turn
from oczy.ingest.storing.stored import StoredTurns

# `before` and `after` are hashes of the whole turn; `before` is NULL for a new one.
_KEPT = """CREATE TEMP TABLE kept (
    conversation_id TEXT, position INTEGER, before, after, PRIMARY KEY (conversation_id, position)
) WITHOUT ROWID"""
_WRITE = f"""
INSERT INTO turns (conversation_id, position, text_key, request, answer, reply, next_request, outcome, extra,
    label_source, branch_at, time, read_as)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, iif(?8 IS NULL, NULL, 'import'), ?10, ?11, {FORMAT})
ON CONFLICT (conversation_id, position) DO UPDATE SET
    text_key = ?3, answer = ?5, reply = ?6, next_request = ?7, outcome = ?8, extra = ?9,
    label_source = iif(outcome IS ?8, label_source, 'import')"""
_AT = "WHERE conversation_id = ? AND position = ?"
SHOWN = 3  # conversations, by a dry run


class Writer:
    def __init__(self, dataset: Dataset, settled: Callable[[Label | None], Label | None]) -> None:
        self._dataset = dataset
        self._db = dataset.db
        self._settled = settled
        self.arrived = 0  # turns kept, each as often as it came
        self.first_conversations: dict[str, None] = {}
        self._db.execute(_KEPT)

    def counts(self) -> tuple[Counts, int, int, int]:
        """Of the turns kept: their counts, and how many are new, otherwise changed, and regenerated."""
        added, changed, regenerated = self._db.execute(
            "SELECT count(*) FILTER (WHERE before IS NULL), count(*) FILTER (WHERE before != after), "
            "count(*) FILTER (WHERE position < 0) FROM kept"
        ).fetchone()
        kept = self._dataset.counts("kept JOIN turns USING (conversation_id, position)")
        return kept, added, changed, regenerated

    def keep(self, stored: StoredTurns, position: int, arrival: Arrival) -> None:
        turn = arrival.turn
        if position < stored.end - 1:  # the next request is known better than this record knew it
            turn = turn._replace(next_request=None)
        old = stored.turn(position) if position < stored.end else None
        self._write(stored.id, position, old, turn, time=arrival.time)
        for branch in arrival.discarded:
            if not (old and self._is_of_format_1(stored.id, position)):
                self.keep_discarded(stored, position, branch)

    def keep_discarded(self, stored: StoredTurns, branch_at: int, turns: Sequence[Turn]) -> None:
        for turn, after in zip(turns, [*turns[1:], None], strict=True):
            if stored.key(branch_at) == turn_key(turn):
                continue  # the same answer came again
            reply = turn.reply or (after.request if after else turn.next_request)
            known = stored.discarded(turn, branch_at)
            position, old = (known, stored.turn(known)) if known else (self._free_slot(stored.id), None)
            self._write(stored.id, position, old, turn._replace(reply=reply, next_request=None), branch_at)

    def discard(self, stored: StoredTurns, branch_at: int, end: int) -> None:
        """Makes regenerated turns of the stored ones from `branch_at` to before `end`."""
        for position in range(branch_at, end):
            if turn := stored.turn(position):
                reply = turn.reply or (stored.sequel(position) if end == stored.end else None)
                self.move(stored.id, position, slot := self._free_slot(stored.id))
                self._db.execute(
                    f"UPDATE turns SET branch_at = ?, reply = ?, next_request = NULL {_AT}",
                    [branch_at, reply, stored.id, slot],
                )

    def restore(self, stored: StoredTurns, slot: int, position: int) -> None:
        self.move(stored.id, slot, position)
        self._db.execute(f"UPDATE turns SET branch_at = NULL {_AT}", [stored.id, position])

    def move(self, conversation_id: str, old: int, new: int) -> None:
        self._dataset.move(conversation_id, old, new)
        self._db.execute(f"UPDATE kept SET position = ? {_AT}", [new, conversation_id, old])

    def _is_of_format_1(self, conversation_id: str, position: int) -> bool:
        found = self._db.execute(f"SELECT read_as FROM turns {_AT}", [conversation_id, position])
        return bool(found.fetchone()[0] == 1)

    def _free_slot(self, conversation_id: str) -> int:
        lowest = self._db.execute(
            "SELECT min(position) FROM turns WHERE conversation_id = ?", [conversation_id]
        )
        return min(int(lowest.fetchone()[0] or 0), 0) - 1

    def _write(
        self,
        conversation_id: str,
        position: int,
        old: Turn | None,
        turn: Turn,
        branch_at: int | None = None,
        time: float | None = None,
    ) -> None:
        turn = turn._replace(outcome=self._settled(turn.outcome)) if turn.outcome else turn
        new = updated(old, turn) if old else turn
        if new != old:
            key = turn_key(new)
            self._db.execute(_WRITE, (conversation_id, position, key, *new, branch_at, time))
        self._db.execute(
            "INSERT INTO kept VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET after = excluded.after",
            (conversation_id, position, hash(old) if old else None, hash(new)),
        )
        self.arrived += 1
        if len(self.first_conversations) < SHOWN:
            self.first_conversations[conversation_id] = None

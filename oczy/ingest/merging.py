"""Puts what the readers found into a dataset, and keeps count. Its notes are on disk, in temporary tables."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from oczy.core.display import quoted
from oczy.datasets.dataset import Counts, Dataset
from oczy.ingest.identity import StoredTurns, comparable, is_same, name_conversation, place_turns, text_digest
from oczy.ingest.records import Chat, Row, Turn

_TABLES = (
    # A conversation's rows may lie anywhere in their file, so they wait here until its end.
    """CREATE TEMP TABLE waiting (
        conversation_id, position, place, request, answer, reply, next_request, outcome, extra
    )""",
    "CREATE TEMP TABLE copies (text, rest, copy, PRIMARY KEY (text, rest)) WITHOUT ROWID",
    "CREATE INDEX temp.copies_by_number ON copies (text, copy)",
    # `before` and `after` are hashes of the whole turn; `before` is NULL for a new one.
    """CREATE TEMP TABLE kept (
        conversation_id TEXT, position INTEGER, before, after, PRIMARY KEY (conversation_id, position)
    ) WITHOUT ROWID""",
)
_WRITE = """
INSERT INTO turns (conversation_id, position, text_key, request, answer, reply, next_request, outcome, extra,
    label_source)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, iif(?8 IS NULL, NULL, 'import'))
ON CONFLICT (conversation_id, position) DO UPDATE SET
    text_key = ?3, answer = ?5, reply = ?6, next_request = ?7, outcome = ?8, extra = ?9,
    label_source = iif(outcome IS ?8, label_source, 'import')"""


class Merger:
    def __init__(self, dataset: Dataset, reject: Callable[[str, str], None]) -> None:
        """`reject` takes a place and a cause."""
        self._dataset = dataset
        self._db = dataset.db
        self._reject = reject
        self.arrived = 0  # turns kept, each as often as it came
        self.forgotten = 0  # turns
        self.continued = 0  # conversations
        for statement in _TABLES:
            self._db.execute(statement)

    def add(self, place: str, record: Row | Chat) -> None:
        if isinstance(record, Row) and record.conversation_id:
            row = (record.conversation_id, record.position, place, *record.turn)
            self._db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        elif isinstance(record, Row):
            self._add_unnamed(self._name_row(record.turn), [record.turn])
        elif record.conversation_id:
            places = [f"{place}, turn {number}" for number in range(1, len(record.turns) + 1)]
            self._add_in_order(record.conversation_id, record.turns, places, is_whole=record.is_whole)
        else:
            self._add_unnamed(name_conversation(self._dataset, record.messages), record.turns)

    def hold_position(self, conversation_id: str) -> None:
        """For a rejected row: the turns around it are not neighbours, and once mended it finds its place."""
        self._db.execute("INSERT INTO waiting (conversation_id) VALUES (?)", [conversation_id])

    def end_file(self) -> None:
        rows = self._db.execute("SELECT * FROM waiting ORDER BY conversation_id, rowid")
        for conversation_id, group in groupby(rows, key=lambda row: row[0]):
            turns, places, numbered = [], [], []
            for _, position, place, *fields in group:
                if position is None:
                    turns.append(Turn(*fields) if place else None)
                    places.append(place)
                else:
                    numbered.append((position, Turn(*fields), place))
            if numbered:
                self._add_numbered(conversation_id, sorted(numbered, key=lambda each: each[0]))
            if any(turns):
                self._add_in_order(conversation_id, turns, places, is_whole=False)
        self._db.execute("DELETE FROM waiting")
        self._db.execute("DELETE FROM copies")

    def counts(self) -> tuple[Counts, int, int]:
        """Of the turns kept: their counts, how many are new, and how many others changed."""
        added, updated = self._db.execute(
            "SELECT count(*) FILTER (WHERE before IS NULL), count(*) FILTER (WHERE before != after) FROM kept"
        ).fetchone()
        return self._dataset.counts("kept JOIN turns USING (conversation_id, position)"), added, updated

    def _name_row(self, turn: Turn) -> str:
        """Rows of one file with the same text are one turn only if they agree in every other column too."""
        messages = [("user", turn.request), ("assistant", turn.answer)]
        messages += [("user", turn.reply)] if turn.reply else []
        keys = [
            text_digest(*(text for _, text in messages)),
            text_digest(turn.outcome or "", turn.extra or ""),
        ]
        self._db.execute(
            "INSERT OR IGNORE INTO copies "
            "VALUES (?1, ?2, coalesce((SELECT max(copy) + 1 FROM copies WHERE text = ?1), 0))",
            keys,
        )
        (copy,) = self._db.execute("SELECT copy FROM copies WHERE text = ? AND rest = ?", keys).fetchone()
        return name_conversation(self._dataset, messages, copy)

    def _is_forgotten(self, conversation_id: str, turns: int) -> bool:
        forgotten = self._dataset.has_forgotten(conversation_id)
        self.forgotten += turns * forgotten
        return forgotten

    def _add_unnamed(self, conversation_id: str, turns: Sequence[Turn]) -> None:
        if not self._is_forgotten(conversation_id, len(turns)):
            self._keep(conversation_id, StoredTurns(self._db, conversation_id), enumerate(turns))

    def _add_numbered(self, conversation_id: str, rows: Sequence[tuple[int, Turn, str]]) -> None:
        if self._is_forgotten(conversation_id, len(rows)):
            return
        for position, turn, place in rows:
            stored = StoredTurns(self._db, conversation_id)
            old, is_last = stored.turn(position), position == stored.end - 1
            if old and not is_same(old, turn, stored_is_last=is_last, turn_is_last=position == rows[-1][0]):
                self._reject(
                    place, f"turn {quoted(f'{conversation_id}:{position}')} is stored with other text"
                )
            else:
                self._keep(conversation_id, stored, [(position, turn)])

    def _add_in_order(
        self, conversation_id: str, turns: Sequence[Turn | None], places: Sequence[str], *, is_whole: bool
    ) -> None:
        if self._is_forgotten(conversation_id, sum(map(bool, turns))):
            return
        stored = StoredTurns(self._db, conversation_id)
        placement = place_turns(stored, turns, is_whole=is_whole)
        self.continued += placement.is_guess
        placed = []
        for turn, position, place in zip(turns, placement.positions, places, strict=True):
            if turn and position is not None:
                placed.append((position, turn))
            elif turn:
                self._reject(
                    place,
                    f"conversation {quoted(conversation_id)} is stored with other text at this point; "
                    "to keep both, give this one another id",
                )
        self._keep(conversation_id, stored, placed)

    def _keep(self, conversation_id: str, stored: StoredTurns, turns: Iterable[tuple[int, Turn]]) -> None:
        for position, turn in turns:
            old = stored.turn(position) if position < stored.end else None
            if position < stored.end - 1:  # the next request is known better than this record knew it
                turn = turn._replace(next_request=None)
            new = _updated(old, turn) if old else turn
            if new != old:
                self._db.execute(
                    _WRITE, (conversation_id, position, text_digest(new.request, new.answer), *new)
                )
            self._db.execute(
                "INSERT INTO kept VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET after = excluded.after",
                (conversation_id, position, hash(old) if old else None, hash(new)),
            )
            self.arrived += 1


def _updated(old: Turn, turn: Turn) -> Turn:
    """What a later record gives replaces what was stored; what it leaves out stays."""

    def later(stored: str | None, given: str | None) -> str | None:
        return given if given and comparable(given) != comparable(stored or "") else stored

    def fuller(stored: str, given: str) -> str:
        """An older log may hold only the start of a text."""
        return stored if stored == given or comparable(stored).startswith(comparable(given)) else given

    extra = turn.extra or old.extra
    if old.extra and extra and extra != old.extra:
        extra = json.dumps(json.loads(old.extra) | json.loads(extra), ensure_ascii=False, sort_keys=True)
    return Turn(
        old.request,
        fuller(old.answer, turn.answer),
        later(old.reply, turn.reply),
        fuller(old.next_request or "", turn.next_request or "") or None,
        turn.outcome or old.outcome,
        extra,
    )

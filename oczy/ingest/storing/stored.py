"""What a dataset holds of one conversation."""

import json
import sqlite3

from oczy.ingest.identity import turn_key
from oczy.ingest.shapes import Turn


class StoredTurns:
    """The stored turns of one conversation, looked up by index so that a long one costs no more."""

    def __init__(self, db: sqlite3.Connection, conversation_id: str) -> None:
        self._db = db
        self.id = conversation_id
        (last,) = db.execute(
            "SELECT max(position) FROM turns WHERE conversation_id = ? AND position >= 0", [self.id]
        ).fetchone()
        self.end: int = 0 if last is None else last + 1

    def key(self, position: int) -> bytes | None:
        row = self._db.execute(
            "SELECT text_key FROM turns WHERE conversation_id = ? AND position = ?", [self.id, position]
        ).fetchone()
        return row[0] if row else None

    def turn(self, position: int) -> Turn | None:
        row = self._db.execute(
            "SELECT request, answer, reply, next_request, outcome, extra FROM turns "
            "WHERE conversation_id = ? AND position = ?",
            [self.id, position],
        ).fetchone()
        return Turn(*row) if row else None

    def find(self, key: bytes, start: int, most: int = 1) -> list[int]:
        found = self._db.execute(
            "SELECT position FROM turns INDEXED BY turns_by_text "
            "WHERE conversation_id = ? AND text_key = ? AND position >= ? ORDER BY position LIMIT ?",
            [self.id, key, start, most],
        )
        return [position for (position,) in found]

    def has_request(self, request: str) -> bool:
        query = "SELECT 1 FROM turns WHERE conversation_id = ? AND request = ?"
        return self._db.execute(query, [self.id, request]).fetchone() is not None

    def sequel(self, position: int) -> str | None:
        """What the user said after that turn."""
        turn, after = self.turn(position), self.turn(position + 1)
        return (after and after.request) or (turn and (turn.reply or turn.next_request)) or None

    def discarded(self, turn: Turn, branch_at: int) -> int | None:
        """Its position, if it is stored as a regenerated turn."""
        found = self._db.execute(
            "SELECT position FROM turns INDEXED BY turns_by_text "
            "WHERE conversation_id = ? AND text_key = ? AND position < 0 AND branch_at = ?",
            [self.id, turn_key(turn), branch_at],
        ).fetchone()
        return found[0] if found else None

    def containing(self, turn: Turn) -> Turn | None:
        """One that a later call's history has otherwise: with only the user's words, with only the answer's
        end or the text in its JSON, or with an addition."""
        row = self._db.execute(
            "SELECT request, answer FROM turns WHERE conversation_id = ?1 AND position >= 0 "
            "AND instr(request, ?2) AND (answer = ?3 OR substr(answer, -length(?4)) = ?4 "
            "OR (answer LIKE '{%' AND instr(answer, ?5)) OR instr(?3, answer || char(10)) = 1)",
            [
                self.id,
                turn.request,
                turn.answer,
                f"\n\n{turn.answer}",
                json.dumps(turn.answer, ensure_ascii=False),
            ],
        ).fetchone()
        return Turn(*row) if row else None

    def timeline(self) -> list[tuple[float, bytes]] | None:
        """Each turn's time and key, if times gave all of them their places."""
        rows = self._db.execute(
            "SELECT time, text_key FROM turns WHERE conversation_id = ? AND position >= 0 ORDER BY position",
            [self.id],
        ).fetchall()
        return rows if len(rows) == self.end and all(time is not None for time, _ in rows) else None

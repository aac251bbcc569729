"""One memory on disk: a SQLite file, to which a note adds a row."""

import secrets
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import get_args

import numpy as np

from oczy.agent.memory.notes import Note, NoteKind, Origin
from oczy.core.errors import TransientError
from oczy.model.calls import Vector
from oczy.store.files import DamagedError, refuse_newer, replacing

FORMAT = 2
Row = tuple[Note, Vector]  # with the vectors of its passages' keys, flattened
_WAIT_SECONDS = 600
_HIGHEST_ID = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence"
_SCHEMA = f"""
CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    request TEXT NOT NULL,
    text TEXT NOT NULL,
    strength REAL NOT NULL,
    dataset TEXT,
    conversation TEXT,
    consolidated INTEGER NOT NULL,
    retired_by INTEGER,     -- it stays when that note is erased
    vectors BLOB NOT NULL   -- little-endian float16, of all-MiniLM-L6-v2
);
CREATE TABLE revision (token TEXT NOT NULL);  -- new with every change
INSERT INTO revision VALUES ('');
PRAGMA user_version = {FORMAT};
"""


class NoteFile:
    """Each change is one transaction, on disk when it returns. The first makes the file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def revision(self) -> str | None:
        with suppress(FileNotFoundError), self._connected(self.path) as db:
            return str(db.execute("SELECT max(token) FROM revision").fetchone()[0])
        return None

    def read(self) -> tuple[list[Row], int]:
        """Oldest first, and the highest id that was ever given."""
        with suppress(FileNotFoundError), self._connected(self.path) as db:
            try:
                rows = [_parsed(*row) for row in db.execute("SELECT * FROM notes ORDER BY id")]
            except (ValueError, TypeError) as error:
                raise self._damaged(error) from error
            return rows, db.execute(_HIGHEST_ID).fetchone()[0]
        return [], 0

    def add(self, rows: Sequence[Row], retired: Sequence[Note] = (), last_id: int = 0) -> None:
        """No id up to `last_id` is given later, even if no note has it."""
        values = [
            (
                *(note.id, note.kind, note.request, note.text, note.strength),
                *(note.origin or (None, None)),
                *(note.consolidated, note.retired_by, vectors.astype("<f2").tobytes()),
            )
            for note, vectors in rows
        ]
        with self._changing() as db:
            db.executemany("INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
            db.executemany(
                "UPDATE notes SET retired_by = ? WHERE id = ?", [(it.retired_by, it.id) for it in retired]
            )
            if last_id:
                highest = max(last_id, db.execute(_HIGHEST_ID).fetchone()[0])
                db.execute("DELETE FROM sqlite_sequence")
                db.execute("INSERT INTO sqlite_sequence VALUES ('notes', ?)", [highest])

    def mark_consolidated(self, ids: Collection[int]) -> None:
        with self._changing() as db:
            db.executemany("UPDATE notes SET consolidated = 1 WHERE id = ?", [(each,) for each in ids])

    def erase(self, ids: Collection[int]) -> None:
        with self._changing() as db:
            db.executemany("DELETE FROM notes WHERE id = ?", [(each,) for each in ids])
            db.execute(
                "DELETE FROM notes WHERE kind = 'retraction' "
                "AND id NOT IN (SELECT retired_by FROM notes WHERE retired_by IS NOT NULL)"
            )
        with self._connected(self.path) as db:
            db.execute("VACUUM")  # secure_delete misses the copies that a page split left behind

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        if self.path.exists():
            with self._transaction(self.path) as db:
                yield db
            return
        with replacing(self.path) as scratch:
            scratch.touch()
            with self._connected(scratch) as db:
                db.executescript(_SCHEMA)
            with self._transaction(scratch) as db:
                yield db

    @contextmanager
    def _transaction(self, path: Path) -> Iterator[sqlite3.Connection]:
        with self._connected(path) as db, db:
            db.execute("UPDATE revision SET token = ?", [secrets.token_hex(8)])
            yield db

    @contextmanager
    def _connected(self, path: Path) -> Iterator[sqlite3.Connection]:
        """It makes no file, or a reader that met an erasure would leave an empty one behind."""
        uri = f"{path.absolute().as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, timeout=_WAIT_SECONDS, uri=True)) as db:
                db.execute("PRAGMA secure_delete = ON")
                refuse_newer(self.path, db.execute("PRAGMA user_version").fetchone()[0], FORMAT)
                yield db
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_CANTOPEN and not path.exists():
                raise FileNotFoundError(path) from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self._damaged(error) from error
            raise TransientError(f"{self.path}: cannot use the memory: {error}") from error

    def _damaged(self, error: Exception) -> DamagedError:
        return DamagedError(f"{self.path}: not a saved memory, or damaged ({error})")


def _parsed(*row: object) -> Row:
    *head, dataset, conversation, consolidated, retired_by, vectors = row
    origin = None if dataset is None else Origin(str(dataset), str(conversation))
    note = Note(*head, origin, bool(consolidated), retired_by)  # type: ignore[arg-type, call-arg]
    flat: Vector = np.frombuffer(vectors, "<f2").astype(np.float32)  # type: ignore[call-overload]
    if note.kind not in get_args(NoteKind) or not isinstance(note.request + note.text, str):
        raise ValueError(f"note {note.id} is not one")
    if note.is_active and not note.is_standing:
        keys = sum(len(each.keys) for each in note.passages)
        if not len(flat) or len(flat) % keys:
            raise ValueError(f"note {note.id} lacks its vectors")
    return note, flat

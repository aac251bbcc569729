"""The cache of single model calls: one SQLite table, in which the first write of a key wins."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from oczy.core.errors import TransientError
from oczy.core.progress import notice
from oczy.model.calls import Completion
from oczy.store.files import refuse_newer

T = TypeVar("T")
FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS calls (
    key TEXT PRIMARY KEY,
    text TEXT NOT NULL,
    logprobs TEXT NOT NULL,
    cut INTEGER NOT NULL,
    hidden BLOB NOT NULL
)"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class CallCache:
    def __init__(self, path: Path | None) -> None:
        """With no path, the cache lasts as long as this object."""
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._using(lambda db: None)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def get(self, keys: Iterable[str]) -> dict[str, Completion]:
        wanted = json.dumps(list(keys))
        return self._using(lambda db: _select(db, wanted))

    def put(self, results: Mapping[str, Completion]) -> dict[str, Completion]:
        """Commits all of them or none, and returns what the cache now holds for their keys."""
        rows = [
            (key, result.text, json.dumps(result.logprobs), result.cut, result.hidden.astype("<f4").tobytes())
            for key, result in results.items()
        ]

        def insert(db: sqlite3.Connection) -> dict[str, Completion]:
            with db:
                db.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)", rows)
                return _select(db, json.dumps(list(results)))

        return self._using(insert)

    def count(self, prefix: str) -> int:
        """Of the calls whose keys begin so."""
        query = "SELECT count(*) FROM calls WHERE key GLOB ?"
        return int(self._using(lambda db: db.execute(query, [f"{prefix}*"]).fetchone()[0]))

    def clear(self) -> None:
        self._using(lambda db: db.executescript("DELETE FROM calls"))

    def _using(self, action: Callable[[sqlite3.Connection], T], *, mend: bool = True) -> T:
        try:
            return action(self._connection())
        except sqlite3.DatabaseError as error:
            if not (mend and self._path and getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED):
                raise TransientError(f"{self._path}: cannot use the call cache: {error}") from error
            notice(f"{self._path}: damaged ({error}); starting an empty call cache, which loses no result")
            if self._inode == self._current_inode():  # or else another run has started it already
                self._path.unlink()
            self.close()
            return self._using(action, mend=False)

    def _connection(self) -> sqlite3.Connection:
        if self._db is None or self._inode != self._current_inode():  # the file was deleted or replaced
            self.close()
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._path or ":memory:", timeout=600)
            self._inode = self._current_inode()
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if self._path:
                refuse_newer(self._path, found, FORMAT)
            if not found:
                self._db.execute(_SCHEMA)
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
        return self._db

    def _current_inode(self) -> int | None:
        return self._path.stat().st_ino if self._path and self._path.exists() else None


def _select(db: sqlite3.Connection, keys: str) -> dict[str, Completion]:
    rows = db.execute("SELECT * FROM calls WHERE key IN (SELECT value FROM json_each(?))", [keys])
    return {
        key: Completion(text, tuple(json.loads(logprobs)), bool(cut), np.frombuffer(hidden, "<f4"))
        for key, text, logprobs, cut, hidden in rows
    }

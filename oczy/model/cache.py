"""The cache of single model calls: one SQLite table, in which the first write of a key wins."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from oczy.errors import OczyError
from oczy.model.calls import Completion
from oczy.store.files import refuse_newer

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS calls (
    key TEXT PRIMARY KEY,
    text TEXT NOT NULL,
    logprobs TEXT NOT NULL,
    cut INTEGER NOT NULL,
    hidden BLOB NOT NULL
)"""


class CallCache:
    def __init__(self, path: Path | None) -> None:
        """With no path, the cache lasts as long as this object."""
        self._path = path
        with self._explained():
            self._db = sqlite3.connect(path or ":memory:", timeout=600)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if path:
                refuse_newer(path, found, FORMAT)
            if not found:
                self._db.execute(_SCHEMA)
                self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def close(self) -> None:
        self._db.close()

    def get(self, keys: Iterable[str]) -> dict[str, Completion]:
        with self._explained():
            rows = self._db.execute(
                "SELECT * FROM calls WHERE key IN (SELECT value FROM json_each(?))", [json.dumps(list(keys))]
            ).fetchall()
        return {
            key: Completion(text, tuple(json.loads(logprobs)), bool(cut), np.frombuffer(hidden, "<f4"))
            for key, text, logprobs, cut, hidden in rows
        }

    def put(self, results: Mapping[str, Completion]) -> dict[str, Completion]:
        """Commits all of them or none, and returns what the cache now holds for their keys."""
        rows = [
            (key, result.text, json.dumps(result.logprobs), result.cut, result.hidden.astype("<f4").tobytes())
            for key, result in results.items()
        ]
        with self._explained(), self._db:
            self._db.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)", rows)
        return self.get(results)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise OczyError(
                f"{self._path}: cannot use the call cache: {error}. Deleting this file loses no result"
            ) from error

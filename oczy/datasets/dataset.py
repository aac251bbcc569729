"""A dataset of imported turns: one SQLite file, changed a whole transaction at a time."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from oczy.core.errors import OczyError, TransientError, suggest
from oczy.core.turns import Outcome
from oczy.store.digests import digest
from oczy.store.files import DamagedError, refuse_newer
from oczy.store.locks import locked

FORMAT = 1
_FILE = "turns.sqlite"
_NAME = re.compile(r"\w(?:[\w.-]{0,58}\w)?")
_WAIT_SECONDS = 3600
_SCHEMA = (
    """CREATE TABLE turns (
        conversation_id TEXT NOT NULL,
        position INTEGER NOT NULL,
        text_key BLOB NOT NULL,  -- a digest of the request and the answer
        outcome TEXT,
        label_source TEXT,
        request TEXT NOT NULL,
        answer TEXT NOT NULL,
        reply TEXT,              -- only if a log gave one
        next_request TEXT,       -- a last user message that had no answer yet
        extra TEXT,
        PRIMARY KEY (conversation_id, position)
    )""",
    "CREATE INDEX turns_by_text ON turns (conversation_id, text_key, position)",
    """CREATE TABLE openings (   -- of conversations without an id: the first message, the first two, ...
        digest BLOB PRIMARY KEY,
        conversation_id TEXT NOT NULL,  -- the first that opened so
        is_whole INTEGER NOT NULL
    ) WITHOUT ROWID""",
    """CREATE TABLE picks (      -- the rows of label sheets
        id TEXT PRIMARY KEY,
        conversation_id TEXT NOT NULL,
        position INTEGER NOT NULL,
        label_source TEXT NOT NULL
    ) WITHOUT ROWID""",
    "CREATE TABLE column_names (name TEXT PRIMARY KEY, field TEXT NOT NULL)",
    "CREATE TABLE watched_files (digest TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE forgotten (digest TEXT PRIMARY KEY) WITHOUT ROWID",
    f"PRAGMA user_version = {FORMAT}",
)
POOLS = """CREATE TABLE IF NOT EXISTS pools (  -- the first random draw that could have picked each turn
    conversation_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    pool INTEGER NOT NULL,
    PRIMARY KEY (conversation_id, position)
) WITHOUT ROWID"""
_SAMPLED_POOLS = """
SELECT conversation_id || ':' || position, pool FROM pools
WHERE pool IN (
    SELECT pool FROM pools JOIN turns USING (conversation_id, position) WHERE label_source = 'sheet_random'
)
ORDER BY conversation_id, position"""
_TURNS = """
SELECT turn.conversation_id || ':' || turn.position, turn.conversation_id, turn.position,
    turn.request, turn.answer, coalesce(turn.reply, nullif(coalesce(next.request, turn.next_request), '')),
    turn.outcome, turn.label_source, turn.extra
FROM turns AS turn
LEFT JOIN turns AS next ON next.conversation_id = turn.conversation_id AND next.position = turn.position + 1
ORDER BY turn.conversation_id, turn.position"""
_COUNTS = """
SELECT count(*), count(DISTINCT conversation_id), count(*) FILTER (WHERE outcome = 'corrected'),
    count(*) FILTER (WHERE outcome = 'accepted'), count(*) FILTER (WHERE outcome IS NULL)
FROM """


class LogTurn(NamedTuple):
    turn_id: str
    conversation_id: str
    position: int  # from 0
    request: str
    answer: str
    reply: str | None  # the given one, else the next turn's request
    outcome: Outcome | None
    label_source: str | None  # "import", "feedback", "sheet_random" or "sheet_uncertain"
    extra: str | None  # a JSON object of the user's other columns


class Counts(NamedTuple):
    turns: int = 0
    conversations: int = 0
    corrected: int = 0
    accepted: int = 0
    unlabelled: int = 0


@dataclass
class Dataset:
    name: str
    db: sqlite3.Connection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes or none. It waits for other writers, and may be nested."""
        nested = self.db.in_transaction
        self.db.execute("SAVEPOINT part" if nested else "BEGIN IMMEDIATE")
        try:
            yield
            self.db.execute("RELEASE part" if nested else "COMMIT")
        except BaseException:
            if self.db.in_transaction:  # on a full disk SQLite has rolled back already
                for statement in ("ROLLBACK TO part", "RELEASE part") if nested else ("ROLLBACK",):
                    self.db.execute(statement)
            raise

    def turns(self) -> Iterator[LogTurn]:
        """One consistent read, by conversation and position. Writers wait until it ends."""
        return map(LogTurn._make, self.db.execute(_TURNS))

    def sampled_pools(self) -> dict[str, int]:
        """By turn id, if the pool has a random label. All its turns were equally likely to get that."""
        return dict(self.db.execute(_SAMPLED_POOLS)) if self._has_pools() else {}

    def _has_pools(self) -> bool:
        return self.db.execute("SELECT 1 FROM sqlite_master WHERE name = 'pools'").fetchone() is not None

    def counts(self, of: str = "turns") -> Counts:
        """`of` is an SQL table expression with the columns of `turns`."""
        return Counts(*self.db.execute(_COUNTS + of).fetchone())

    def erasures(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM forgotten").fetchone()[0])

    def has_forgotten(self, conversation_id: str) -> bool:
        found = self.db.execute("SELECT 1 FROM forgotten WHERE digest = ?", [digest(conversation_id)])
        return found.fetchone() is not None

    def forget(self, conversation_id: str) -> int:
        """Erases a conversation, and bars it from later imports. Returns the number of turns erased."""
        stored_id = [conversation_id.encode(errors="replace").decode()]
        with self.transaction():
            erased = self.db.execute("DELETE FROM turns WHERE conversation_id = ?", stored_id).rowcount
            if not erased and not self.has_forgotten(conversation_id):
                raise OczyError(f"dataset '{self.name}' has no conversation {conversation_id!r}")
            self.db.execute("DELETE FROM picks WHERE conversation_id = ?", stored_id)
            if self._has_pools():
                self.db.execute("DELETE FROM pools WHERE conversation_id = ?", stored_id)
            self.db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", [digest(conversation_id)])
        # secure_delete zeroes the rows, but not the copies that a page split left in a page's free part.
        self.db.execute("VACUUM")
        return erased


def dataset_folder(home: Path, name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise OczyError(
            f"{name!r} cannot name a dataset: use up to 60 letters, digits and '_', with '-' or '.' between"
        )
    return home / "datasets" / name


def dataset_names(home: Path) -> list[str]:
    return sorted(file.parent.name for file in (home / "datasets").glob(f"*/{_FILE}"))


@contextmanager
def open_dataset(home: Path, name: str) -> Iterator[Dataset]:
    path = dataset_folder(home, name) / _FILE
    if not path.exists():
        known = dataset_names(home)
        advice = suggest(name, known) if known else f"make it with `oczy import PATH --name {name}`"
        raise OczyError(f"no dataset '{name}' in {home}; {advice}")
    with _connected(path, shown=path) as db:
        (found,) = db.execute("PRAGMA user_version").fetchone()
        refuse_newer(path, found, FORMAT)
        if found < 1:
            raise _damaged(path, "it holds no dataset")
        yield Dataset(name, db)


@contextmanager
def changing_dataset(home: Path, name: str) -> Iterator[Dataset]:
    """One transaction on a dataset. A new one comes to exist only if the block succeeds."""
    path = dataset_folder(home, name) / _FILE
    if not path.exists():
        with locked(home, f"new-dataset-{name}", waiting=f"Waiting for another import into '{name}'."):
            if not path.exists():
                with _building(path) as db, (dataset := Dataset(name, db)).transaction():
                    for statement in _SCHEMA:
                        db.execute(statement)
                    yield dataset
                return
    with open_dataset(home, name) as dataset, dataset.transaction():
        yield dataset


@contextmanager
def _building(path: Path) -> Iterator[sqlite3.Connection]:
    scratch = path.parent.with_name(f".{path.parent.name}.new")
    scratch.parent.mkdir(parents=True, exist_ok=True)
    scratch.write_bytes(b"")  # a killed import may have left one; SQLite drops an empty file's journal
    try:
        with _connected(scratch, shown=path) as db:
            yield db
        path.parent.mkdir(exist_ok=True)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _connected(path: Path, *, shown: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA cache_size = -32768")  # KiB
            yield db
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code is None:  # Python could not decode a stored text; its message would quote that text
            raise _damaged(shown, "a text is not UTF-8") from error
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _damaged(shown, str(error)) from error
        raise TransientError(f"{shown}: cannot use the dataset: {error}") from error


def _damaged(path: Path, why: str) -> DamagedError:
    return DamagedError(
        f"{path}: damaged ({why}); restore it from a backup, or move it away and import the logs again"
    )

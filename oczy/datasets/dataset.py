"""A dataset of imported turns: one SQLite file, changed a whole transaction at a time."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from oczy.core.display import counted
from oczy.core.errors import OczyError, TransientError, suggest
from oczy.core.progress import notice
from oczy.core.turns import Outcome
from oczy.datasets.schema import FORMAT, format_of, upgrade
from oczy.store.digests import digest
from oczy.store.files import DamagedError, refuse_newer
from oczy.store.locks import locked

JUDGE = "judge"  # the source of a model's labels
_FILE = "turns.sqlite"
_NAME = re.compile(r"\w(?:[\w.-]{0,58}\w)?")
_WAIT_SECONDS = 3600
_SAMPLED_POOLS = """
SELECT conversation_id || ':' || position, pool FROM pools
WHERE pool IN (
    SELECT pool FROM pools JOIN turns USING (conversation_id, position) WHERE label_source = 'sheet_random'
)
ORDER BY conversation_id, position"""
_REPLY = "coalesce(turn.reply, nullif(coalesce(next.request, turn.next_request), ''))"
# A model's verdict holds only for the texts that it saw.
_FROM = f"""
FROM turns AS turn
LEFT JOIN turns AS next ON next.conversation_id = turn.conversation_id AND next.position = turn.position + 1
    AND turn.position >= 0
LEFT JOIN {{judgements}} AS judged ON judged.conversation_id = turn.conversation_id
    AND judged.position = turn.position AND judged.text_key = turn.text_key AND judged.reply = {_REPLY}"""
_NO_JUDGEMENTS = "(SELECT NULL conversation_id, NULL position, NULL text_key, NULL reply, NULL verdict)"
_TURNS = f"""
SELECT turn.conversation_id || ':' || turn.position, turn.conversation_id,
    coalesce({{branch}}, turn.position), turn.request, turn.answer, {_REPLY}, coalesce(turn.outcome, verdict),
    iif(turn.outcome IS NULL AND verdict IS NOT NULL, '{JUDGE}', turn.label_source),
    iif(turn.position < 0, json_set(coalesce(turn.extra, json_object()), '$.regenerated', json('true')),
        turn.extra)
{_FROM}
{{where}}
ORDER BY turn.conversation_id, 3, turn.position >= 0, -turn.position"""
_VERDICTS = f"""
SELECT turn.conversation_id || ':' || turn.position, model, verdict, turn.outcome
{_FROM}
WHERE verdict NOTNULL"""
_COUNTS = """
SELECT count(*), count(DISTINCT conversation_id), count(*) FILTER (WHERE outcome = 'corrected'),
    count(*) FILTER (WHERE outcome = 'accepted'), count(*) FILTER (WHERE outcome IS NULL)
FROM """


class LogTurn(NamedTuple):
    turn_id: str
    conversation_id: str
    position: int  # from 0; a regenerated turn has that of the turn that replaced it
    request: str
    answer: str
    reply: str | None  # the given one, else the next turn's request
    outcome: Outcome | None
    label_source: str | None  # "import", "feedback", "sheet_random", "sheet_uncertain" or "judge"
    extra: str | None  # a JSON object of the user's other columns

    @property
    def slot(self) -> int:
        """The number in its id: its position or, if it is regenerated, one below 0."""
        return int(self.turn_id.rpartition(":")[2])

    @property
    def is_regenerated(self) -> bool:
        return self.slot < 0

    @property
    def is_labelled_by_a_person(self) -> bool:
        return self.outcome is not None and self.label_source != JUDGE


class Verdict(NamedTuple):
    turn_id: str
    model: str
    outcome: Outcome
    persons: Outcome | None  # label, which stands above it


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

    def turns(self, conversation_id: str | None = None) -> Iterator[LogTurn]:
        """One consistent read, by conversation and position. Writers wait until it ends.

        Regenerated turns come just before the one that replaced them.
        """
        ids = [] if conversation_id is None else [conversation_id]
        query = _TURNS.format(
            judgements="judgements" if self._has_table("judgements") else _NO_JUDGEMENTS,
            branch="turn.branch_at" if format_of(self.db) > 1 else "NULL",
            where="WHERE turn.conversation_id = ?" * len(ids),
        )
        return map(LogTurn._make, self.db.execute(query, ids))

    def move(self, conversation_id: str, old: int, new: int) -> None:
        """Gives a turn another position. Its rows on label sheets and its completion's id go with it."""
        for table in filter(self._has_table, ("turns", "picks", "pools", "judgements", "served")):
            self.db.execute(
                f"UPDATE {table} SET position = ? WHERE conversation_id = ? AND position = ?",
                [new, conversation_id, old],
            )

    def sampled_pools(self) -> dict[str, int]:
        """By turn id, if the pool has a random label. All its turns were equally likely to get that."""
        return dict(self.db.execute(_SAMPLED_POOLS)) if self._has_table("pools") else {}

    def verdicts(self) -> list[Verdict]:
        found = (
            self.db.execute(_VERDICTS.format(judgements="judgements"))
            if self._has_table("judgements")
            else ()
        )
        return list(map(Verdict._make, found))

    def mention_model_labels(self) -> None:
        if count := sum(each.persons is None for each in self.verdicts()):
            notice(f"Model-labelled, by `oczy label --judge`: {counted(count, 'turn')} of '{self.name}'.")

    def _has_table(self, name: str) -> bool:
        return self.db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone() is not None

    def counts(self, of: str = "turns") -> Counts:
        """`of` is an SQL table expression with the columns of `turns`. Only people's labels count."""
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
            for table in filter(self._has_table, ("picks", "pools", "judgements")):
                self.db.execute(f"DELETE FROM {table} WHERE conversation_id = ?", stored_id)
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
        refuse_newer(path, found := format_of(db), FORMAT)
        if found < 1:
            raise _damaged(path, "it holds no dataset")
        yield Dataset(name, db)


@contextmanager
def changing_dataset(home: Path, name: str) -> Iterator[Dataset]:
    """One transaction. A new one comes to exist, and an old one is upgraded, only if it succeeds."""
    path = dataset_folder(home, name) / _FILE
    if not path.exists():
        with locked(home, f"new-dataset-{name}", waiting=f"Waiting for another import into '{name}'."):
            if not path.exists():
                with _building(path) as db, (dataset := Dataset(name, db)).transaction():
                    upgrade(db)
                    yield dataset
                return
    with open_dataset(home, name) as dataset, dataset.transaction():
        upgrade(dataset.db)
        yield dataset


@contextmanager
def trying_dataset(home: Path, name: str) -> Iterator[Dataset]:
    """As `changing_dataset`, but every change is undone, and a new dataset never comes to exist."""
    path = dataset_folder(home, name) / _FILE
    # With no file name, SQLite keeps a database in a temporary file.
    with _connected(path if path.exists() else "", shown=path) as db:
        refuse_newer(path, format_of(db), FORMAT)
        db.execute("BEGIN IMMEDIATE")  # closing the connection rolls it back
        upgrade(db)
        yield Dataset(name, db)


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
def _connected(path: Path | str, *, shown: Path) -> Iterator[sqlite3.Connection]:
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

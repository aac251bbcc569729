"""Records of any shape in, conversations out. They wait on disk, so one conversation is held at a time."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from oczy.core.display import quoted
from oczy.ingest.assembly import grouping
from oczy.ingest.assembly.asides import is_chore
from oczy.ingest.assembly.branches import last_seen
from oczy.ingest.assembly.call_tree import CallTree
from oczy.ingest.assembly.calls import call_of, parsed, rows_of
from oczy.ingest.assembly.grouping import NAMED
from oczy.ingest.assembly.order import Entry, in_order
from oczy.ingest.assembly.rows import chats_of_rows, messages_in_order
from oczy.ingest.assembly.threads import Threads
from oczy.ingest.assembly.times import agree, read_time
from oczy.ingest.assembly.traces import calls_of
from oczy.ingest.assembly.turns import chat_of, lack
from oczy.ingest.records import BadRecord, is_blank
from oczy.ingest.shapes import Call, Chat, Conversation, Item, Row, Said, Span

_TABLES = (
    """CREATE TEMP TABLE waiting (
        arrival INTEGER PRIMARY KEY,
        name TEXT,     -- of its group: a conversation's id, a trace's, or one of the assembler's own
        shape TEXT, file INTEGER, time REAL, if_day_first REAL,
        depth INTEGER, -- the turns in a call's history
        is_chore INTEGER,
        record BLOB
    )""",
    "CREATE INDEX temp.waiting_by_name ON waiting (name, shape, time, depth)",
    *grouping.TABLES,
)
_GROUPS = """
SELECT name, shape, min(rowid), count(if_day_first), max(depth), group_concat(DISTINCT file) FROM waiting
WHERE shape {} 'Span' GROUP BY name, shape ORDER BY min(rowid)"""
_ROWS_AMONG_CALLS = """
SELECT rowid, file, time, record FROM waiting AS own WHERE shape = 'Row'
    AND EXISTS (SELECT 1 FROM waiting WHERE name = own.name AND shape = 'Call') ORDER BY +rowid"""
_ALONE, _OF_A_FILE, _TRACE = "#", "+", "@"


class Assembled(NamedTuple):
    file: int
    place: str
    chat: Chat | Row | BadRecord  # a Row has no id, and is a conversation of one turn
    files: Sequence[int]  # that hold a part of it
    fallback_id: str | None = None  # for a chat with no id, if it is new


class Assembler:
    def __init__(self, db: sqlite3.Connection, day_first: bool | None = None) -> None:
        self._db = db
        self._day_first = day_first
        self._shown: dict[int, set[bool]] = {}  # by file, whether the day comes first
        self._numbers = count()
        self.left_out: Counter[str] = Counter()  # "branch", "step", "example", "trace" or "unanswered"
        self.undated: dict[str, Any] = {}  # by column, a value that is no time
        self.repeated = 0
        for statement in _TABLES:
            db.execute(statement)

    def add(self, file: int, place: str, item: Item) -> None:
        """A record that can never give a turn raises `BadRecord`."""
        when = item.call.when if isinstance(item, Span) else item.when
        time = read_time(when.time)
        if time.shows_day_first is not None:
            self._shown.setdefault(file, set()).add(time.shows_day_first)
        if time.seconds is None and not is_blank(when.time):
            self.undated.setdefault(when.column, when.time)
        own = self._chat(item) if isinstance(item, Conversation) else item
        self._wait(Entry(file, place, time.seconds, when, own), time.if_day_first)

    def name_file(self, file: int, conversation_id: str) -> None:
        """For the messages of a file in which one record says what conversation it holds."""
        names = [NAMED + conversation_id, f"{_OF_A_FILE}{file}"]
        self._db.execute("UPDATE waiting SET name = ? WHERE name = ?", names)

    def drop_file(self, file: int) -> None:
        """Of the file that was read last."""
        last = self._db.execute("SELECT rowid FROM waiting WHERE file != ? ORDER BY rowid DESC", [file])
        (kept,) = last.fetchone() or [0]
        self._db.execute("DELETE FROM waiting WHERE rowid > ?", [kept])
        self._db.execute("DELETE FROM links WHERE number > ?", [kept])
        self._shown.pop(file, None)

    def assemble(self, is_stored: Callable[[str], bool]) -> Iterator[Assembled]:
        """In the order of their first records. It ends the assembler's work."""
        self._settle_dates()
        for name, *_, files in self._db.execute(_GROUPS.format("=")):
            yield from self._resolve_trace(list(self._entries(name, "Span", "time, rowid")), _listed(files))
        for number, file, time, record in self._db.execute(_ROWS_AMONG_CALLS):
            place, when, row = pickle.loads(record)
            if call := call_of(row):
                self._wait(Entry(file, place, time, when, call), replaced=number)
        grouping.group_calls(self._db, is_stored)
        self.left_out["step"] += grouping.drop_chores(self._db)
        for name, shape, _, unclear, depth, files in self._db.execute(_GROUPS.format("!=")):
            try:
                if unclear:
                    self._check_dates(name, shape)
                for entry, chat, fallback_id in self._group(name, shape, depth):
                    yield Assembled(entry.file, entry.place, chat, _listed(files), fallback_id)
            except BadRecord as error:
                entry = next(self._entries(name, shape))
                yield Assembled(entry.file, entry.place, error, ())

    def _chat(self, item: Conversation) -> Chat:
        messages, left_out = last_seen(item.messages, item.current)
        chat = chat_of(item.conversation_id, messages, item.extra, is_whole=item.is_whole)
        if not any(chat.turns):
            raise BadRecord(lack(chat))
        self.left_out["branch"] += left_out
        return chat

    def _wait(
        self, entry: Entry[Any], if_day_first: float | None = None, replaced: int | None = None
    ) -> None:
        item, said = entry.item, None
        if isinstance(item, Call) and not (said := parsed(item)):
            if all(each.role != "injected" for each in item.sent):
                raise BadRecord("no text from the user in its messages")
            self.left_out["step"] += 1
            return
        if isinstance(item, Span):
            name: str | None = _TRACE + item.trace_id
        elif item.conversation_id:
            name = NAMED + item.conversation_id
        elif isinstance(item, Call):
            name = None
        else:
            name = (
                f"{_OF_A_FILE}{entry.file}"
                if isinstance(item, Said)
                else f"{_ALONE}{next(self._numbers):010}"
            )
        depth = len(said.history) if said else 0
        number = self._db.execute(
            "REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                replaced,
                name,
                type(item).__name__,
                entry.file,
                entry.time,
                if_day_first,
                depth,
                said and is_chore(said),
                pickle.dumps((entry.place, entry.when, item)),
            ),
        ).lastrowid
        if said and number:
            grouping.note_links(self._db, number, said, item.user, item.id, item.follows)

    def _entries(self, name: str, shape: str, order: str = "rowid") -> Iterator[Entry[Any]]:
        query = f"SELECT file, time, record FROM waiting WHERE name = ? AND shape = ? ORDER BY {order}"
        for file, time, record in self._db.execute(query, [name, shape]):
            place, when, item = pickle.loads(record)  # written by this import, to its own temporary table
            yield Entry(file, place, time, when, item)

    def _settle_dates(self) -> None:
        """A file that does not show which comes first is read as the others are, if they agree."""
        everywhere = set[bool]().union(*self._shown.values())

        def is_day_first(file: int) -> bool | None:
            shown = self._shown.get(file) or (
                {self._day_first} if self._day_first is not None else everywhere
            )
            return next(iter(shown)) if len(shown) == 1 else self._day_first

        self._db.create_function("is_day_first", 1, is_day_first)
        self._db.execute(
            "UPDATE waiting SET time = iif(is_day_first(file), if_day_first, time), if_day_first = NULL "
            "WHERE if_day_first IS NOT NULL AND is_day_first(file) IS NOT NULL"
        )

    def _check_dates(self, name: str, shape: str) -> None:
        times = self._db.execute(
            "SELECT time, coalesce(if_day_first, time) FROM waiting WHERE name = ? AND shape = ? AND time",
            [name, shape],
        )
        if not agree(times.fetchall()):
            when = next(self._entries(name, shape, "if_day_first IS NULL, rowid")).when
            raise BadRecord(
                f"the order of its conversation depends on whether the day or the month comes first in "
                f"{quoted(when.column)}, and no date shows that; add --day-first or --month-first"
            )

    def _resolve_trace(self, entries: Sequence[Entry[Span]], files: Sequence[int]) -> Iterator[Assembled]:
        calls, others = calls_of(entries)
        self.left_out["step"] += others
        for entry in calls:
            if not (entry.item.conversation_id or entry.item.resends):  # nothing can link it to another
                entry = entry._replace(item=entry.item._replace(conversation_id=entries[0].item.trace_id))
            self._wait(entry)
        if not calls and (model := next((each for each in entries if each.item.is_model), None)):
            cause = "the trace's model calls hold no message from a user; is the capture of content on?"
            yield Assembled(model.file, model.place, BadRecord(cause), files)
        elif not calls:
            self.left_out["trace"] += 1

    def _group(
        self, name: str, shape: str, depth: int
    ) -> Iterator[tuple[Entry[Any], Chat | Row, str | None]]:
        conversation_id = name[1:] if name[0] == NAMED else None
        if shape == "Call":
            yield from self._calls(name, conversation_id, depth)
            return
        entries = list(self._entries(name, shape))
        if shape == "Said":
            messages, left_out = last_seen(messages_in_order(entries))
            self.left_out["branch"] += left_out
            yield entries[0], chat_of(conversation_id, messages), None
        elif shape == "Row" and conversation_id:
            yield from ((*each, None) for each in self._rows(conversation_id, entries))
        else:
            yield from ((entry, entry.item, None) for entry in (entries[1:] and in_order(entries)) or entries)

    def _rows(
        self, conversation_id: str, entries: Sequence[Entry[Row]], *, may_regenerate: bool = False
    ) -> list[tuple[Entry[Row], Chat]]:
        chats = list(chats_of_rows(conversation_id, entries, may_regenerate=may_regenerate))
        kept = sum(1 + len(each.discarded) for _, chat in chats for each in chat.turns if each)
        self.repeated += 0 if may_regenerate else sum(bool(entry.item.turn) for entry in entries) - kept
        return chats

    def _calls(
        self, name: str, conversation_id: str | None, depth: int
    ) -> Iterator[tuple[Entry[Any], Chat, str | None]]:
        if conversation_id and not depth:  # with no history, each call is a turn
            calls = list(self._entries(name, "Call"))
            rows, unanswered = rows_of(calls)
            self.left_out["unanswered"] += unanswered
            # A client that sends no history with a second request sends none with a repeated one either.
            is_one = len({row.item.turn.request for row in rows if row.item.turn}) == 1
            may_regenerate = is_one and all(it.item.resends for it in calls)
            chats = self._rows(conversation_id, rows, may_regenerate=may_regenerate)
            yield from ((*each, None) for each in chats)
            if not rows:
                raise BadRecord("no answer from the assistant")
            return
        tree = CallTree()
        first = next(entries := self._entries(name, "Call", "time, depth, rowid"))
        for entry in chain([first], entries):
            tree.add(entry)
        threads = Threads(tree)
        if conversation_id:
            yield from ((first, chat, None) for chat in threads.one_conversation(conversation_id))
        else:
            yield from ((first, chat, it and it.conversation_id) for chat, it in threads.every_conversation())
        self.left_out.update(threads.left_out)


def _listed(numbers: str) -> list[int]:
    return [int(each) for each in numbers.split(",")]

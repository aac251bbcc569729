"""Logs served turns into a dataset, and recognises them when a client sends them back as history.

The API has no conversation ids. An answer is known by a digest of its user, its request and its text, which
holds even if the client trims the history or changes its instructions.
"""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from oczy.core.turns import Exchange, Outcome
from oczy.datasets.dataset import Dataset, changing_dataset
from oczy.ingest.identity import text_digest
from oczy.ingest.storing.stored import StoredTurns

Extra = Mapping[str, Any]
_TABLES = (
    """CREATE TABLE IF NOT EXISTS served (
        id TEXT PRIMARY KEY,      -- the completion's
        said BLOB NOT NULL,       -- a digest of the user, the request and the answer
        model TEXT,               -- NULL for an answer that only the client's history had
        conversation_id TEXT NOT NULL,
        position INTEGER NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS served_by_text ON served (said)",
    "CREATE TABLE IF NOT EXISTS heard (id TEXT, reply BLOB, PRIMARY KEY (id, reply)) WITHOUT ROWID",
    # An upstream server's own ids of completions, which need not be unique.
    "CREATE TABLE IF NOT EXISTS aliases (alias TEXT, id TEXT, PRIMARY KEY (alias, id)) WITHOUT ROWID",
)


class Place(NamedTuple):
    id: str
    conversation_id: str
    position: int


class Served(NamedTuple):
    id: str
    alias: str | None  # the id under which the client got it, if that is another
    user: str
    request: str
    answer: str  # all that was said since the request
    so_far: str | None  # the answer from which this completion goes on, as after tool calls
    follows: Exchange | None
    extra: Extra


class Unheard(NamedTuple):
    id: str
    exchange: Exchange
    conversation_id: str | None  # that logs the reply; None if it begins one of its own
    number: int  # of the exchange in the history
    is_new: bool  # its request never came here either


def new_id() -> str:
    return f"chatcmpl-{secrets.token_hex(12)}"


class Journal:
    """Each call is one transaction, on disk when it returns, and may come from any thread.

    `typed` gives a message without what its client added, which a later history may not have.
    """

    def __init__(self, home: Path, dataset: str, typed: Callable[[str], str] = str) -> None:
        self._home, self._name, self._typed = home, dataset, typed
        with self._changing():
            pass  # a bad dataset fails now, and not at the first request

    def receive(self, user: str, model: str, history: Sequence[Exchange]) -> list[Unheard]:
        """Logs the replies, and any answer that was not served here. Returns those not yet learned from."""
        unheard, before = [], None
        with self._changing() as dataset:
            for number, exchange in enumerate(history):
                served = self._places(dataset, user, model, exchange)
                places = served or [self._append(dataset, new_id(), *exchange[:2], before, {"user": user})]
                before, is_latest = _open_end(dataset, places), number == len(history) - 1
                # The same words in a new conversation are a new reply, but only as its latest message.
                known = product(places[:1] if is_latest else places, self._forms(exchange.reply))
                erased = dataset.has_forgotten(places[0].conversation_id)
                if not erased and not any(_was_heard(dataset, each.id, reply) for each, reply in known):
                    logged = before or (None if is_latest else places[0])
                    conversation = logged.conversation_id if logged else None
                    unheard.append(Unheard(places[0].id, exchange, conversation, number, not served))
                if before and not any(_has_reply(dataset, each, exchange.reply) for each in places):
                    dataset.db.execute(
                        "UPDATE turns SET next_request = ? WHERE conversation_id = ? AND position = ?",
                        [exchange.reply, *before[1:]],
                    )
        return unheard

    def mark_heard(self, replies: Sequence[Unheard]) -> None:
        with self._changing() as dataset:
            rows = [(each.id, text_digest(self._typed(each.exchange.reply))) for each in replies]
            dataset.db.executemany("INSERT OR IGNORE INTO heard VALUES (?, ?)", rows)

    def log(self, turn: Served) -> Place:
        """A turn that is asked again, or asked differently, begins a conversation of its own."""
        extra = {"user": turn.user, **turn.extra}
        with self._changing() as dataset:
            if turn.alias:
                dataset.db.execute("INSERT INTO aliases VALUES (?, ?)", [turn.alias, turn.id])
            if place := self._begun(dataset, turn):
                dataset.db.execute(
                    "UPDATE turns SET text_key = ?, answer = ?, extra = ? "
                    "WHERE conversation_id = ? AND position = ?",
                    [text_digest(turn.request, turn.answer), turn.answer, _json(extra), *place[1:]],
                )
                return self._register(dataset, place._replace(id=turn.id), turn.request, turn.answer, extra)
            earlier = self._places(dataset, turn.user, extra["model"], turn.follows) if turn.follows else []
            before = _open_end(dataset, earlier)
            return self._append(dataset, turn.id, turn.request, turn.answer, before, extra)

    def known_as(self, name: str) -> list[str]:
        """The ids of the completions that have this id, here or upstream."""
        with self._changing() as dataset:
            found = dataset.db.execute("SELECT id FROM aliases WHERE alias = ?", [name]).fetchall()
        return [id for (id,) in found] or [name]

    def label(self, id: str, outcome: Outcome) -> str | None:
        """The turn's id, or None if no stored turn is that completion."""
        with self._changing() as dataset:
            labelled = dataset.db.execute(
                "UPDATE turns SET outcome = ?, label_source = 'feedback' "
                "WHERE (conversation_id, position) = "
                "(SELECT conversation_id, position FROM served WHERE id = ?) "
                "RETURNING conversation_id || ':' || position",
                [outcome, id],
            ).fetchall()
        return str(labelled[0][0]) if labelled else None

    def _forms(self, text: str) -> tuple[str, str]:
        """An earlier release stored the digest of the whole message."""
        return self._typed(text), text

    def _places(self, dataset: Dataset, user: str, model: str, exchange: Exchange) -> list[Place]:
        """Those of this model first, and the latest first."""
        found = dataset.db.execute(
            "SELECT id, conversation_id, position FROM served WHERE said IN (?, ?) "
            "ORDER BY model IS ? DESC, rowid DESC LIMIT 100",
            [*(_said(user, each, exchange.answer) for each in self._forms(exchange.request)), model],
        )
        return [Place(*row) for row in found]

    def _begun(self, dataset: Dataset, turn: Served) -> Place | None:
        """Rounds of tool calls are one turn, as in a later history. A round that broke off is replaced."""
        if turn.so_far is None:
            return None
        for place in self._places(
            dataset, turn.user, turn.extra["model"], Exchange(turn.request, turn.so_far, "")
        ):
            stored = StoredTurns(dataset.db, place.conversation_id).turn(place.position)
            if stored and _open_end(dataset, [place]):
                broke_off = json.loads(stored.extra or "{}").get("finish_reason") in ("error", "cancelled")
                if broke_off or stored.answer == turn.so_far:
                    return place
        return None

    def _append(
        self, dataset: Dataset, id: str, request: str, answer: str, before: Place | None, extra: Extra
    ) -> Place:
        place = Place(id, before.conversation_id, before.position + 1) if before else Place(id, id, 0)
        dataset.db.execute(
            "INSERT INTO turns (conversation_id, position, text_key, request, answer, extra) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [*place[1:], text_digest(request, answer), request, answer, _json(extra)],
        )
        return self._register(dataset, place, request, answer, extra)

    def _register(self, dataset: Dataset, place: Place, request: str, answer: str, extra: Extra) -> Place:
        dataset.db.execute(
            "INSERT INTO served VALUES (?, ?, ?, ?, ?)",
            [place.id, _said(extra["user"], self._typed(request), answer), extra.get("model"), *place[1:]],
        )
        return place

    @contextmanager
    def _changing(self) -> Iterator[Dataset]:
        with changing_dataset(self._home, self._name) as dataset:
            for statement in _TABLES:
                dataset.db.execute(statement)
            yield dataset


def _json(extra: Extra) -> str:
    return json.dumps(extra, ensure_ascii=False, sort_keys=True)


def _open_end(dataset: Dataset, places: Sequence[Place]) -> Place | None:
    """The first that is still the last turn of its conversation. An erased conversation has none."""
    return next(
        (at for at in places if StoredTurns(dataset.db, at.conversation_id).end == at.position + 1), None
    )


def _has_reply(dataset: Dataset, place: Place, reply: str) -> bool:
    turn = StoredTurns(dataset.db, place.conversation_id).turn(place.position)
    return turn is not None and turn.next_request == reply


def _was_heard(dataset: Dataset, id: str, reply: str) -> bool:
    found = dataset.db.execute("SELECT 1 FROM heard WHERE id = ? AND reply = ?", [id, text_digest(reply)])
    return found.fetchone() is not None


def _said(user: str, request: str, answer: str) -> bytes:
    return text_digest(request, answer, after=json.dumps(user).encode())

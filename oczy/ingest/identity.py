"""Which stored turn an arriving turn is. docs/importing.md gives the rules in words."""

import hashlib
import sqlite3
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from oczy.datasets.dataset import Dataset
from oczy.ingest.records import Turn

_STARTS_TRIED = 50  # bounds the work on a conversation that repeats one turn thousands of times


def comparable(text: str) -> str:
    """Editors change line endings, spacing and the spelling of accents; none makes another turn."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def text_digest(*texts: str, after: bytes = b"") -> bytes:
    return hashlib.sha256(after + "\n".join(map(comparable, texts)).encode()).digest()[:16]


def name_conversation(dataset: Dataset, messages: Sequence[tuple[str, str]], copy: int = 0) -> str:
    """The id of a conversation that came with none: that of one which it repeats or extends, else a new one.

    `copy` sets apart records that have the same text and are known to be different events.
    """
    db = dataset.db
    openings, last = [], str(copy).encode()
    for role, text in messages:
        openings.append(last := text_digest(role, text, after=last))
    known, owner, is_whole = len(openings), "", False
    while known:
        found = db.execute(
            "SELECT conversation_id, is_whole FROM openings WHERE digest = ?", [openings[known - 1]]
        )
        if row := found.fetchone():
            owner, is_whole = row
            break
        known -= 1
    # A forgotten conversation does not grow, or its next extension would part from it and be let in.
    if known == len(openings) or (is_whole and dataset.has_forgotten(owner)):
        return owner
    if is_whole:
        db.execute("UPDATE openings SET is_whole = 0 WHERE digest = ?", [openings[known - 1]])
    else:
        # Named after its first answer, or after the message with which it parts from all the others.
        first_answer = next((index for index, (role, _) in enumerate(messages) if role == "assistant"), 0)
        owner = "auto-" + openings[max(known, first_answer)].hex()[:20]
    db.executemany(
        "INSERT INTO openings VALUES (?, ?, ?)", [(each, owner, each is last) for each in openings[known:]]
    )
    return owner


class Placement(NamedTuple):
    positions: Sequence[int | None]  # None: it contradicts what is stored
    is_guess: bool = False  # put after the stored turns, though nothing showed that it follows them


class StoredTurns:
    """The stored turns of one conversation, looked up by index so that a long one costs no more."""

    def __init__(self, db: sqlite3.Connection, conversation_id: str) -> None:
        self._db = db
        self._id = conversation_id
        (last,) = db.execute(
            "SELECT max(position) FROM turns WHERE conversation_id = ?", [self._id]
        ).fetchone()
        self.end: int = 0 if last is None else last + 1

    def key(self, position: int) -> bytes | None:
        row = self._db.execute(
            "SELECT text_key FROM turns WHERE conversation_id = ? AND position = ?", [self._id, position]
        ).fetchone()
        return row[0] if row else None

    def turn(self, position: int) -> Turn | None:
        row = self._db.execute(
            "SELECT request, answer, reply, next_request, outcome, extra FROM turns "
            "WHERE conversation_id = ? AND position = ?",
            [self._id, position],
        ).fetchone()
        return Turn(*row) if row else None

    def find(self, key: bytes, start: int, most: int = 1) -> list[int]:
        found = self._db.execute(
            "SELECT position FROM turns INDEXED BY turns_by_text "
            "WHERE conversation_id = ? AND text_key = ? AND position >= ? ORDER BY position LIMIT ?",
            [self._id, key, start, most],
        )
        return [position for (position,) in found]


def is_same(stored: Turn, turn: Turn, *, stored_is_last: bool, turn_is_last: bool) -> bool:
    """The same text, or a last answer that was logged while it was still being written."""
    if comparable(stored.request) != comparable(turn.request):
        return False
    old, new = comparable(stored.answer), comparable(turn.answer)
    return (
        old == new
        or (stored_is_last and not (stored.reply or stored.next_request) and new.startswith(old))
        or (turn_is_last and not (turn.reply or turn.next_request) and old.startswith(new))
    )


def place_turns(stored: StoredTurns, turns: Sequence[Turn | None], *, is_whole: bool) -> Placement:
    """Positions for turns that came with an id and in order. None holds the place of a rejected row."""

    def from_position(start: int) -> range:
        return range(start, start + len(turns))

    present = {index: turn for index, turn in enumerate(turns) if turn}
    last = stored.turn(stored.end - 1)
    if not last or not present:
        return Placement(from_position(0))
    keys = {index: text_digest(turn.request, turn.answer) for index, turn in present.items()}
    for start in _likely_starts(stored, present, keys):
        if _overlaps(stored, present, keys, start):
            return Placement(from_position(start))

    first_index, first = next(iter(present.items()))
    follows = comparable(last.reply or last.next_request or "") == comparable(first.request) != ""
    matches, after = {}, 0
    for index, key in keys.items():
        if found := stored.find(key, after):
            matches[index], after = found[0], found[0] + 1
    beside = stored.turn(first_index)
    opens_alike = beside is not None and comparable(beside.request) == comparable(first.request)
    in_place = sum(index == position for index, position in matches.items())
    is_retold = opens_alike or len(matches) == len(keys) or 2 * in_place >= min(len(keys), stored.end)
    is_retold = is_retold or (first_index in matches and after == stored.end)
    if (follows and len(matches) < len(keys) and 0 not in matches.values()) or not (is_retold or is_whole):
        return Placement(from_position(stored.end), is_guess=not follows)

    # Rows were edited, dropped or put in. What is new is safe to add only after the last stored turn.
    positions: list[int | None] = [matches.get(index) for index in range(len(turns))]
    if after == stored.end:
        rest = max(matches) + 1
        positions[rest:] = range(stored.end, stored.end + len(turns) - rest)
    return Placement(positions)


def _likely_starts(stored: StoredTurns, turns: dict[int, Turn], keys: dict[int, bytes]) -> list[int]:
    """Where a turn's text is stored more than once, its reply and its other columns tell which it is."""

    def doubts(position: int, turn: Turn) -> int:
        old = stored.turn(position) or turn
        return sum(bool(a and b and a != b) for a, b in ((old.reply, turn.reply), (old.extra, turn.extra)))

    for index, key in keys.items():
        if found := stored.find(key, index, _STARTS_TRIED):
            ranked = (
                sorted(found, key=lambda position: doubts(position, turns[index])) if found[1:] else found
            )
            return [*(position - index for position in ranked), 0]
    return [0]


def _overlaps(stored: StoredTurns, turns: dict[int, Turn], keys: dict[int, bytes], start: int) -> bool:
    """From `start`, some turn meets a stored one, and none contradicts one."""
    met, last_index = False, next(reversed(keys))
    for index, key in keys.items():
        position = start + index
        if position >= stored.end:
            break
        old_key = stored.key(position)
        if old_key not in (None, key):
            old, is_last = stored.turn(position), position == stored.end - 1
            if not (
                old and is_same(old, turns[index], stored_is_last=is_last, turn_is_last=index == last_index)
            ):
                return False
        met = met or old_key is not None
    return met

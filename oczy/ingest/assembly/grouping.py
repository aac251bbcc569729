"""Which calls belong together, where their ids do not say. It works on the table `waiting`."""

import re
import sqlite3
from collections.abc import Callable

from oczy.ingest.assembly.calls import Parsed, last_words
from oczy.ingest.identity import text_digest

NAMED, UNNAMED = "=", "~"  # the first character of a group's name
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
TABLES = (
    """CREATE TEMP TABLE links (
        number INTEGER PRIMARY KEY,  -- in `waiting`
        id, follows,
        opening,                     -- a digest of its user and its first request
        first_turn, before, after    -- and of its first turn, of the answer before it, and of its own
    )""",
    "CREATE INDEX temp.links_by_parent ON links (follows) WHERE follows IS NOT NULL",
    "CREATE TEMP TABLE answers (digest PRIMARY KEY, name) WITHOUT ROWID",
)
# A chain of calls that name their predecessors is one conversation, which its first id names.
_CHAINS = """
WITH RECURSIVE chain (id, root, depth) AS (
    SELECT DISTINCT follows, follows, 0 FROM links
    WHERE follows NOT IN (SELECT id FROM links WHERE follows IS NOT NULL AND id IS NOT NULL)
    UNION
    SELECT links.id, root, depth + 1 FROM chain JOIN links ON links.follows = chain.id
    WHERE depth < (SELECT count(*) FROM links)
)
UPDATE waiting SET name = coalesce(
    name, '=' || coalesce((SELECT conversation_id FROM response_ids WHERE id = found.root), found.root)
), depth = waiting.depth + found.depth
FROM (SELECT number, root, depth FROM chain JOIN links USING (id)) AS found
WHERE waiting.rowid = found.number"""
_DEPTHS = """
SELECT name, min(depth) = max(depth), max(depth) FROM waiting
WHERE shape = 'Call' AND name IS NOT NULL GROUP BY name"""


def note_links(
    db: sqlite3.Connection, number: int, said: Parsed, user: str | None, id: str | None, follows: str | None
) -> None:
    first = said.history[0] if said.history else said.last
    digests = [text_digest(user or "", first.request), text_digest(user or "", last_words(first))]
    digests += [text_digest(user or "", last_words(each)) for each in (*said.history[-1:], said.last)]
    before = digests[2] if said.history else None
    db.execute(
        "INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?)",
        [number, id, follows, *digests[:2], before, digests[-1]],
    )


def group_calls(db: sqlite3.Connection, is_stored: Callable[[str], bool]) -> None:
    """A group may hold several conversations, such as all that open with the same words."""
    db.execute(_CHAINS)
    _drop_ids_of_single_calls(db, is_stored)
    calls = db.execute(
        "SELECT number, opening, first_turn, before, after FROM links JOIN waiting ON waiting.rowid = number "
        "WHERE name IS NULL ORDER BY time, depth, number"
    )
    for number, opening, first_turn, before, after in calls:
        name = UNNAMED + opening.hex()
        if before is None:
            db.execute("REPLACE INTO answers VALUES (?, ?)", [opening + first_turn, name])
        else:  # its history may have lost its start, or have the user's words without the call's template
            known = db.execute(
                "SELECT name FROM answers WHERE digest IN (?, ?) ORDER BY length(digest) DESC",
                [opening + first_turn, before],
            )
            (name,) = known.fetchone() or [name]
        db.execute("REPLACE INTO answers VALUES (?, ?)", [after, name])
        db.execute("UPDATE waiting SET name = ? WHERE rowid = ?", [name, number])


def drop_chores(db: sqlite3.Connection) -> int:
    """Where a group's other calls have as long a history, they are the conversation."""
    return db.execute(
        "DELETE FROM waiting WHERE is_chore AND name IN (SELECT name FROM waiting WHERE shape = 'Call' "
        "GROUP BY name HAVING max(depth) = max(depth) FILTER (WHERE NOT is_chore))"
    ).rowcount


def _drop_ids_of_single_calls(db: sqlite3.Connection, is_stored: Callable[[str], bool]) -> None:
    """A gateway that is given no session id makes one up for each call. Then few ids span two turns."""
    balance = 0
    for name, is_single, depth in db.execute(_DEPTHS):
        if _RANDOM_ID.fullmatch(name[1:]):
            balance += bool(depth) if is_single else -1
    if balance > 0:
        for name, is_single, _ in db.execute(f"SELECT * FROM ({_DEPTHS}) ORDER BY -length(name)"):
            if is_single and _RANDOM_ID.fullmatch(name[1:]) and not is_stored(name[1:]):
                db.execute("UPDATE waiting SET name = NULL WHERE name = ? AND shape = 'Call'", [name])

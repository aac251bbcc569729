"""A dataset's tables, and the way from each format to the next."""

import sqlite3

_FORMAT_1 = (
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
)
_FORMAT_2 = (
    # A regenerated turn has a position below 0, and here the position of the turn that replaced it.
    "ALTER TABLE turns ADD COLUMN branch_at INTEGER",
    # In Unix seconds, or a counter, if that is what put it in its place.
    "ALTER TABLE turns ADD COLUMN time REAL",
    # The format whose importer read the turn. That of format 1 left regenerated answers out.
    "ALTER TABLE turns ADD COLUMN read_as INTEGER NOT NULL DEFAULT 1",
    # Of calls to the Responses API, since one that is imported later may go on from them.
    "CREATE TABLE response_ids (id TEXT PRIMARY KEY, conversation_id TEXT NOT NULL) WITHOUT ROWID",
    # Columns in which -1 was seen, so that their 0 is no label.
    "CREATE TABLE signed_columns (name TEXT PRIMARY KEY) WITHOUT ROWID",
    # Columns to which format 1 gave no meaning. To give them one now would import the same files anew.
    "CREATE TABLE earlier_columns (name TEXT PRIMARY KEY, without_id INTEGER NOT NULL) WITHOUT ROWID",
    """INSERT INTO earlier_columns
        SELECT key, max(conversation_id GLOB 'auto-*') FROM turns, json_each(extra) GROUP BY key""",
    # It also took a call's id for a conversation's.
    """INSERT OR IGNORE INTO earlier_columns
        SELECT 'id', 0 FROM turns WHERE conversation_id GLOB 'chatcmpl-*' OR conversation_id GLOB 'resp_*'""",
    # And it took a table's word for "none" for an id.
    """INSERT OR IGNORE INTO earlier_columns SELECT conversation_id, 0 FROM turns
        WHERE lower(conversation_id) IN ('null', '\\n', '#n/a', 'n/a', 'nan', 'none', 'undefined')""",
    # Rows that it stored with no id, or forgot. They may have had one in a place where it did not look.
    "CREATE TABLE earlier_rows (digest BLOB PRIMARY KEY, conversation_id TEXT NOT NULL) WITHOUT ROWID",
    """INSERT INTO earlier_rows SELECT digest, conversation_id FROM openings AS own WHERE is_whole
        AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation_id = own.conversation_id AND position)""",
    # Format 1 ran an array of messages together, whatever conversations they named.
    "CREATE TABLE earlier_ids (id TEXT PRIMARY KEY, conversation_id TEXT NOT NULL) WITHOUT ROWID",
    """INSERT OR IGNORE INTO earlier_ids
        SELECT value, conversation_id FROM turns, json_each(extra)
        WHERE conversation_id GLOB 'auto-*' AND replace(lower(key), '_', '') = 'conversationid'""",
)
_STEPS = (_FORMAT_1, _FORMAT_2)
FORMAT = len(_STEPS)

POOLS = """CREATE TABLE IF NOT EXISTS pools (  -- the first random draw that could have picked each turn
    conversation_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    pool INTEGER NOT NULL,
    PRIMARY KEY (conversation_id, position)
) WITHOUT ROWID"""
JUDGEMENTS = """CREATE TABLE IF NOT EXISTS judgements (  -- labels by a model
    conversation_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    text_key BLOB NOT NULL,  -- with `reply`, what it saw
    reply TEXT NOT NULL,
    model TEXT NOT NULL,
    verdict TEXT NOT NULL,
    PRIMARY KEY (conversation_id, position)
) WITHOUT ROWID"""


def format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def upgrade(db: sqlite3.Connection) -> None:
    """Within the caller's transaction. An empty file gets every step."""
    if steps := _STEPS[format_of(db) :]:
        for step in steps:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT}")

"""Names for conversations that came with no id."""

from collections.abc import Sequence
from itertools import zip_longest

from oczy.datasets.dataset import Dataset
from oczy.ingest.identity import text_digest
from oczy.ingest.shapes import Turn


def said_in_row(turn: Turn) -> list[tuple[str, str]]:
    return [
        ("user", turn.request),
        ("assistant", turn.answer),
        *([("user", turn.reply)] if turn.reply else []),
    ]


def opening_digests(messages: Sequence[tuple[str, str]], copy: int = 0) -> list[bytes]:
    last = str(copy).encode()
    return [last := text_digest(role, text, after=last) for role, text in messages]


def was_stored_verbatim(
    dataset: Dataset, messages: Sequence[tuple[str, str]], verbatim: Sequence[tuple[str, str]]
) -> bool:
    """Whether a stored conversation with no id opens like `verbatim`, up to where that differs."""
    pairs = zip_longest(opening_digests(messages), opening_digests(verbatim))
    parting = next((other for own, other in pairs if own != other), None)
    return dataset.db.execute("SELECT 1 FROM openings WHERE digest = ?", [parting]).fetchone() is not None


def name_conversation(
    dataset: Dataset, messages: Sequence[tuple[str, str]], copy: int = 0, name: str | None = None
) -> str:
    """The id of a conversation that came with none: that of one which it repeats or extends, else a new one.

    `copy` sets apart records that have the same text and are known to be different events. `name` is for a
    new one.
    """
    db, openings = dataset.db, opening_digests(messages, copy)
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
        owner = name or "auto-" + openings[max(known, first_answer)].hex()[:20]
    db.executemany(
        "INSERT INTO openings VALUES (?, ?, ?)",
        [(each, owner, each is openings[-1]) for each in openings[known:]],
    )
    return owner

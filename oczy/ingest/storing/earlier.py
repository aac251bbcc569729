"""Rows whose conversation id format 1 did not see, and which it stored as conversations of one turn."""

import json

from oczy.datasets.dataset import Dataset
from oczy.ingest.shapes import Arrival, Chat, Turn
from oczy.ingest.storing.naming import opening_digests, said_in_row


def stored_as_rows(dataset: Dataset, chat: Chat) -> list[tuple[str, Arrival]] | None:
    """Where each turn is, under the text that it has there. None unless all of them are."""
    found = []
    for each in filter(None, chat.turns):
        texts = filter(None, [each.turn[:2], each.verbatim])
        versions = (each.turn._replace(request=request, answer=answer) for request, answer in texts)
        if not (known := next(((name, it) for it in versions if (name := _owner(dataset, it))), None)):
            return None
        found.append((known[0], Arrival(known[1]._replace(next_request=None, extra=None))))
    return found or None


def _owner(dataset: Dataset, turn: Turn) -> str | None:
    found = dataset.db.execute(
        "SELECT earlier_rows.conversation_id, extra FROM earlier_rows LEFT JOIN turns "
        "ON turns.conversation_id = earlier_rows.conversation_id AND position = 0 WHERE digest = ?",
        [opening_digests(said_in_row(turn))[-1]],
    ).fetchone()
    if not found:
        return None
    old, new = json.loads(found[1] or "{}"), json.loads(turn.extra or "{}")
    return found[0] if all(old[name] == new[name] for name in old.keys() & new.keys()) else None

"""One model call as a history and a turn."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from oczy.ingest.assembly.order import Entry, in_order
from oczy.ingest.assembly.turns import Exchange, exchanges_in
from oczy.ingest.identity import comparable
from oczy.ingest.shapes import Call, Message, Row, Turn

_WORD = re.compile(r"[^\W\d_]+")


class Parsed(NamedTuple):
    history: Sequence[Exchange]
    last: Exchange
    system: str  # the words of its start
    request: str  # these two in comparable form
    last_words: str

    @property
    def answer(self) -> str:
        return self.last.answer

    @property
    def is_done(self) -> bool:
        """Else it failed, or the model asked for a tool and will be called again."""
        return self.last.last_role == "assistant" and bool(self.last.answered)


def parsed(call: Call) -> Parsed | None:
    """None if no user wrote in it, or if only their client did since the last answer."""
    said = [each.role for each in call.sent if each.role != "system"]
    if said[-2:] == ["assistant", "injected"]:
        return None
    _, exchanges = exchanges_in(_all_of(call.sent, call.received))
    if call.follows and not exchanges:  # a tool's result, sent on its own
        _, exchanges = exchanges_in([Message("user"), *call.sent, *call.received])
    if not exchanges or not (call.follows or any(each.asked or each.answered for each in exchanges)):
        return None
    system = next((each.text for each in call.sent if each.role == "system"), "")
    *history, last = exchanges
    return Parsed(history, last, words_of(system), comparable(last.request), last_words(last))


def words_of(prompt: str) -> str:
    """Without the dates and numbers that change from call to call."""
    return " ".join(_WORD.findall(prompt[:200].lower()))


def last_words(exchange: Exchange) -> str:
    """A history often keeps only these of an answer, and not what the model said between tool calls."""
    return comparable(exchange.answered[-1]) if exchange.answered else ""


def _all_of(sent: Sequence[Message], received: Sequence[Message]) -> Sequence[Message]:
    """An agent may return the whole conversation, and a log may have added the answer to the messages."""
    if any(each.role == "user" for each in received):
        return [*(each for each in sent if each.role == "system"), *received]
    is_added = sent and received and sent[-1][:2] == received[-1][:2] and sent[-1].text
    return sent if is_added else [*sent, *received]


def turn_of(exchange: Exchange, call: Call | None) -> Turn:
    turn = exchange.turn(call.extra if call else {})
    return turn._replace(outcome=call.outcome) if call and call.outcome else turn


def rows_of(calls: Sequence[Entry[Call]]) -> tuple[list[Entry[Row]], int]:
    """Of calls that have no history. Also returns how many requests, before the last, never got an answer."""
    saids = [(entry, said) for entry in calls if (said := parsed(entry.item))]
    done = {said.request for _, said in saids if said.is_done}
    rows = [
        Entry(*entry[:4], Row(None, turn_of(said.last, entry.item), verbatim=entry.item.verbatim))
        for entry, said in saids
        if said.is_done or (said.answer and said.request not in done)
    ]
    unanswered = {said.request for _, said in saids if not said.answer} - done
    last = parsed((in_order(calls) or calls)[-1].item) if unanswered and rows else None
    if last and last.request in unanswered:
        at = rows.index((in_order(rows) or rows)[-1])
        if turn := rows[at].item.turn:
            turn = turn._replace(next_request=last.last.request)
            rows[at] = rows[at]._replace(item=rows[at].item._replace(turn=turn))
            unanswered.remove(last.request)
    return rows, len(unanswered) if rows else 0


def call_of(row: Row) -> Call | None:
    """A table may hold a first request as text, and the later ones as lists of messages."""
    if not row.turn or row.position is not None:
        return None
    sent, received = [Message("user", row.turn.request)], [Message("assistant", row.turn.answer)]
    extra = json.loads(row.turn.extra or "{}")
    return Call(row.conversation_id, sent, received, row.when, extra, row.turn.outcome, resends=False)

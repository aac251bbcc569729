"""A flat table's row: one turn or, if its cells hold messages, one model call."""

import re
from contextlib import suppress
from typing import Any

from oczy.core.display import quoted
from oczy.core.spoken import answer_in, request_in
from oczy.ingest import limits
from oczy.ingest.assembly.calls import parsed
from oczy.ingest.columns import LABELS, Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.formats.calls import read_call
from oczy.ingest.names import plain_name
from oczy.ingest.nested import as_object, nested
from oczy.ingest.records import BadRecord, as_extra, as_text, is_blank
from oczy.ingest.shapes import Call, Message, Row, Turn
from oczy.ingest.speech.messages import role_of
from oczy.ingest.speech.payloads import messages_in, refuse_if_cut, said_in

_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,12})(?:[.,]0*)?")
_POSTGRES_NULL = "\\N"


class FlatTable(LogFormat):
    name = "table of turns"
    fields = ("request", "answer", "reply", "conversation_id", "position", "time", *LABELS)

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        is_chat = "messages" in layout.fields and is_blank(layout.get(cells, "request"))
        has_counts = (
            "request" in layout.guessed and str(layout.get(cells, "request") or 0).isdigit()
        )  # of tokens
        is_message = has_counts and "content" in layout.fields and role_of(layout.get(cells, "role"))
        return layout.is_turn and not is_chat and not is_message

    def read(self, cells: Cells, layout: Layout) -> list[Row | Call]:
        conversation_id = layout.conversation_id(cells)
        position = _position(cells, layout) if conversation_id else None
        # A position means nothing without a conversation, and is then one more of the user's columns.
        taken = ("request", "answer", "reply", "conversation_id", *LABELS, "position" * bool(conversation_id))
        extra, outcome = layout.without(cells, *taken), self.columns.label(cells, layout)
        asked, answered = layout.get(cells, "request"), layout.get(cells, "answer")
        reply = as_text(layout.get(cells, "reply"), "reply")
        reply = "" if reply in ("NULL", _POSTGRES_NULL) else reply
        if call := _call(asked, answered, cells, layout):
            verbatim = (
                (asked, answered or "")
                if isinstance(asked, str) and isinstance(answered or "", str)
                else None
            )
            call = call._replace(extra={**call.extra, **extra}, outcome=outcome, verbatim=verbatim)
            if not (said := parsed(call)):
                raise BadRecord("the request is empty")
            if position is None and is_blank(reply) and (said.history or call.resends or call.id):
                return [call]
            request, answer, conversation_id = said.last.request, said.answer, call.conversation_id
        else:
            asked, answered = as_text(asked, "request"), as_text(answered, "answer")
            verbatim, request, answer = (asked, answered), request_in(asked), answer_in(answered)
            request, answer = ("" if each == _POSTGRES_NULL else each for each in (request, answer))
            if "request" in layout.guessed:
                refuse_if_cut(asked, answered)
            if plain_name(layout.fields["request"]) == "instruction" and "request" in layout.guessed:
                given = as_text(extra.pop(layout.names.get("input", ""), None), "input")
                request = request if is_blank(given) else f"{request}\n\n{given}"
        if is_blank(request):
            raise BadRecord(
                "the request is empty" if is_blank(asked) else "the request is all the client's text"
            )
        turn = Turn(request, answer, None if is_blank(reply) else reply, None, outcome, as_extra(extra))
        other = None if verbatim == (request, answer) else verbatim
        return [Row(conversation_id, turn, position, layout.when(cells), other)]

    def placeholder(self, cells: Cells, layout: Layout) -> Row | None:
        conversation_id = layout.conversation_id(cells)
        return Row(conversation_id, None, when=layout.when(cells)) if conversation_id else None


class NamedTable(FlatTable):
    """Columns that have oczy's names, or that the user has named, outrank any tool's."""

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        return super().recognises(cells, layout) and layout.guessed.isdisjoint(("request", "answer"))


def _call(asked: Any, answered: Any, cells: Cells, layout: Layout) -> Call | None:
    """Under oczy's own name, a request in JSON is the user's text, unless it holds messages."""
    request, answer = nested(asked), nested(answered)
    if not (isinstance(request, list | dict) or isinstance(answer, list | dict)):
        return None
    is_text = isinstance(asked, str) and "request" not in layout.guessed
    sent = messages_in(request, "user")
    sent = None if is_text and all(each.role == "system" for each in sent or ()) else sent
    has_messages = bool(sent)
    is_own = isinstance(answered, str) and not sent  # the user may have asked for JSON
    received = _only_an_answer(answer) if is_own else messages_in(answer, "assistant")
    if not sent and not is_text and isinstance(request, list | dict):
        is_arguments = isinstance(request, dict) or not isinstance(asked, str)
        sent = said_in(request, "user", is_alone=not isinstance(asked, str)) if is_arguments else None
    if not received and "answer" in layout.guessed and (sent or not isinstance(answered, str)):
        received = said_in(answer, "assistant")
    if not (sent or received):
        return None
    call = read_call(sent or asked, received or answered, cells, layout, body=request, response=answer)
    return call._replace(resends=call.resends and has_messages)


def _only_an_answer(value: Any) -> list[Message] | None:
    with suppress(BadRecord):
        found = messages_in(value, "assistant") or []
        is_said = any(each.text for each in found) or "choices" in as_object(value)
        if is_said and all(each.role in ("assistant", "call") for each in found):
            return found
    return None


def _position(cells: Cells, layout: Layout) -> int | None:
    if "position" not in layout.fields:
        return None
    value = layout.get(cells, "position")
    number = _WHOLE_NUMBER.fullmatch(str(value).strip())
    if not number or int(number[1]) > limits.POSITION:
        raise BadRecord(
            f"the position should be a whole number from 0 (got {quoted(value or '')}); if that column "
            f"means something else, add --column extra={quoted(layout.fields['position'])}"
        )
    return int(number[1])

"""A call to OpenAI's Chat Completions or Responses API, or to one like them, beside what came back."""

from collections.abc import Sequence
from typing import Any

from oczy.core.display import quoted
from oczy.ingest import names
from oczy.ingest.columns import LABELS, Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.names import plain_name
from oczy.ingest.nested import as_object, dig, first, nested
from oczy.ingest.records import BadRecord, as_id, as_text
from oczy.ingest.shapes import Call, Message
from oczy.ingest.speech.messages import make_message
from oczy.ingest.speech.payloads import messages_in, received_in

_RESPONSES = ("response", "choices", *names.ANSWERS[0], "answer", "responsebody", "result")
_BODIES = ("requestbody", "body", "kwargs", "payload")
_PROMPT_KEYS = {"system", "tools", "functions", "instructions"}
_CALL_IDS = ("chatcmpl-", "resp_")


class ModelCall(LogFormat):
    name = "model calls"
    fields = ("messages", "conversation_id", "time", *LABELS)

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if "messages" not in layout.fields:
            body = layout.named(cells, *_BODIES)
            is_header = isinstance(body, str) and body in cells and layout.has("requestbody")
            return bool(body and self._response(layout) and (is_header or _holds(body, "user")))
        if not (column := self._response(layout)):
            is_call = str(layout.named(cells, "id")).startswith(_CALL_IDS)
            return is_call and not self.columns.was_extra("id")
        sent = nested(layout.get(cells, "messages"))
        is_open = isinstance(sent, list) and bool(sent) and dig(sent[-1], "role") != "assistant"
        return is_open or column == "choices" or _holds(cells[column], "assistant")

    def read(self, cells: Cells, layout: Layout) -> list[Call]:
        column = self._response(layout) or ""
        source = layout.fields.get("messages") or next(layout.names[it] for it in _BODIES if layout.has(it))
        if not (sent := messages_in(cells[source], "user")):
            raise BadRecord(f"{quoted(source)} holds no messages (got {quoted(cells[source])})")
        response = dict(cells) if column == "choices" else cells.get(column)
        call = read_call(sent, received_in(response), cells, layout, body=cells[source], response=response)
        extra = {
            name: value
            for name, value in layout.without(cells, "conversation_id", *LABELS).items()
            if name not in (source, column) and plain_name(name) not in _PROMPT_KEYS
        }
        outcome = self.columns.label(cells, layout)
        return [call._replace(extra={**call.extra, **extra}, outcome=outcome, resends=True)]

    def _response(self, layout: Layout) -> str | None:
        given = layout.fields.get("answer") if "answer" not in layout.guessed else None
        spare = (layout.names[name] for name in _RESPONSES if layout.has(name))
        usual = (
            name for name in spare if not (self.columns.was_extra(name) or self.columns.is_set_aside(name))
        )
        return next(usual, None) or (None if given and self.columns.was_extra(given) else given)


def _holds(value: Any, role: str) -> bool:
    try:
        return bool(messages_in(value, role))
    except BadRecord:  # reading it will say so
        return True


def session_in(*metadata: Any) -> str | None:
    """A conversation's id among what a client passed along with its call."""
    for each in filter(None, map(as_object, metadata)):
        plain = {plain_name(name): value for name, value in each.items() if isinstance(value, str | int)}
        if found := first(*map(plain.get, names.IDS)):
            return as_id(found)
    return None


def read_call(
    sent: Sequence[Message] | Any,
    received: Sequence[Message] | Any,
    cells: Cells,
    layout: Layout,
    *,
    body: Any,
    response: Any,
) -> Call:
    """`sent` and `received` are messages or plain text. `body` and `response` are what held them."""
    own, body, response = dict(cells), as_object(body), as_object(response)
    response = as_object(response.get("body")) or response  # of a batch

    def anywhere(key: str) -> Any:
        return first(response.get(key), body.get(key), layout.named(cells, plain_name(key)))

    kept_by_server = anywhere("conversation")
    conversation_id = (
        layout.conversation_id(cells)
        or as_id(dig(kept_by_server, "id") or (kept_by_server if isinstance(kept_by_server, str) else None))
        or session_in(body.get("metadata"), response.get("metadata"), own.get("metadata"))
    )
    when, created = layout.when(cells), first(response.get("created_at"), response.get("created"))
    call_id = as_id(first(response.get("id"), layout.named(cells, "responseid", "id")))
    return Call(
        conversation_id,
        _messages(sent, "user", "request"),
        _messages(received, "assistant", "answer"),
        when if when.time is not None else when._replace(time=created),
        {"model": anywhere("model"), "created": created if when.time is None else None},
        user=str(first(layout.named(cells, "enduser", "userid", "user"), body.get("user")) or "") or None,
        resends=not kept_by_server,
        id=call_id if (call_id or "").startswith("resp_") or layout.has("previousresponseid") else None,
        follows=as_id(anywhere("previous_response_id")),
    )


def _messages(value: Any, role: str, what: str) -> Sequence[Message]:
    if isinstance(value, list) and all(isinstance(each, Message) for each in value):
        return value
    return [make_message(role, text)] if (text := as_text(value or None, what)) else []

"""What every kind of trace has: steps with an input and an output, of which some are model calls."""

import json
from typing import Any

from oczy.core.json_values import plain
from oczy.ingest.nested import first, nested, unquoted
from oczy.ingest.records import BadRecord, valid
from oczy.ingest.shapes import Call, Message, Span
from oczy.ingest.speech.payloads import messages_in, received_in, said_in


def step(
    trace_id: str, call: Call, given: Any, returned: Any, *, is_model: bool, id: str | None, end: Any = None
) -> Span:
    """A step that is no model call may hold anything, so it is no fault if that is not messages."""
    if isinstance(text := unquoted(returned), str):
        returned = text
    try:
        sent = messages_in(given, "user")
        resends = is_model or sent is not None
        sent = sent or said_in(given, "user") or []
        received = received_in(returned) if is_model else said_in(returned, "assistant") or []
    except BadRecord:
        if is_model:
            raise
        return Span(trace_id, call, id=id, end=end)
    if is_vague := not (is_model or received) and isinstance(first(nested(returned)), dict | list):
        received = [Message("assistant", valid(json.dumps(plain(nested(returned)), ensure_ascii=False)))]
    call = call._replace(sent=sent, received=received, resends=resends)
    return Span(trace_id, call, is_model, id, end, is_vague)

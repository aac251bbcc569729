"""What every kind of trace has: steps with an input and an output, of which some are model calls."""

import json
import re
from typing import Any

from oczy.core.json_values import plain, valid
from oczy.ingest.nested import first, nested, unquoted
from oczy.ingest.records import BadRecord
from oczy.ingest.shapes import Call, Message, Span
from oczy.ingest.speech.payloads import messages_in, received_in, refuse_if_cut, said_in

# What a tracer records of a function that streams or fails.
_NO_ANSWER = re.compile(
    r"<(?:\w*(?:[gG]enerator|Response|Stream\w*)|[\w. ]+ at 0x[0-9a-f]+)>$|(?:event: \w+\s+)?data: [{\[\"]"
    r"|content=['\"].* additional_kwargs=|litellm\.\w+Error|Error code: \d{3}(?: - |$)"
)
_SPEAKER = re.compile(
    r"^(system|developer|user|human|assistant|ai|tool):(?: |$)", re.IGNORECASE | re.MULTILINE
)


def step(
    trace_id: str, call: Call, given: Any, returned: Any, *, is_model: bool, id: str | None, end: Any = None
) -> Span:
    """A step that is no model call may hold anything, so it is no fault if that is not messages."""
    if isinstance(text := unquoted(returned), str):
        returned = None if not is_model and _NO_ANSWER.match(text) else text
    try:
        refuse_if_cut(given, returned)
        given = _transcript(given) if is_model else given
        resends = is_model or messages_in(given, "user") is not None
        sent = said_in(given, "user") or []
        received = received_in(returned) if is_model else said_in(returned, "assistant") or []
    except BadRecord:
        if is_model:
            raise
        return Span(trace_id, call, id=id, end=end)
    if is_vague := not (is_model or received) and isinstance(first(nested(returned)), dict | list):
        received = [Message("assistant", valid(json.dumps(plain(nested(returned)), ensure_ascii=False)))]
    call = call._replace(sent=sent, received=received, resends=resends)
    return Span(trace_id, call, is_model, id, end, is_vague)


def _transcript(prompt: Any) -> Any:
    """Some tracers write the messages as one text, each after its role and a colon."""
    if not (isinstance(prompt, str) and _SPEAKER.match(prompt)):
        return prompt
    _, *pieces = _SPEAKER.split(prompt)
    said = zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True)
    return [{"role": role, "content": text} for role, text in said if text]

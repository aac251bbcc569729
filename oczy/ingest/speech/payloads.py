"""The messages in what a program was given and what it returned, whatever it wrapped them in."""

import re
from collections.abc import Sequence
from typing import Any

from oczy.ingest import names
from oczy.ingest.names import plain_name
from oczy.ingest.nested import as_object, nested
from oczy.ingest.records import BadRecord, is_blank
from oczy.ingest.shapes import Message
from oczy.ingest.speech.messages import has_known_role, make_message, read_messages, role_of

_LISTS = {
    "user": ("messages", "contents", "input", "body", "request", "kwargs", "args", "inputs", "new_message"),
    "assistant": (
        "choices",
        "candidates",
        "generations",
        "messages",
        "output",
        "message",
        "body",
        "response",
    ),
}
_ONE_OF = ("choices", "candidates", "generations")  # the client shows the first
_TEXTS = {
    "user": (*names.REQUESTS[0], "request", "message", "text", "content", "msg", "task", "sysquery"),
    "assistant": (
        "answer",
        *names.ANSWERS[0],
        "finaloutput",
        "finalanswer",
        "result",
        "reply",
        "text",
        "generation",
        "content",
        "data",
    ),
}
_ID = re.compile(r"(?=\S*[\d_/])\S*[^\s.?!]|\w+-\w+")
_OPENS_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(?:role|parts)"\s*:')
_HISTORIES = ("chathistory", "history", "conversationhistory")
_DEPTH = 6


def messages_in(value: Any, role: str, depth: int = 0) -> list[Message] | None:
    """Only messages that say who wrote them, as a request's or a completion's body has. Else None."""
    value = nested(value)
    if has_known_role(value):
        return read_messages([value])
    if depth > _DEPTH:
        return None
    if isinstance(value, list):
        if any(map(has_known_role, value)) or (value and all(map(_is_pair, value))):
            return read_messages([_with_role(each, role) for each in value])
        inner = (messages_in(each, role, depth + 1) for each in value[:5] if not isinstance(each, str))
        return next(filter(None, inner), None)
    if not isinstance(value, dict):
        return None
    if role == "user" and "model" in value and isinstance(nested(value.get("input")), str):  # Responses API
        return [*_system(value), make_message(role, value["input"])]
    for key in (key for key in _LISTS[role] if value.get(key)):
        if found := _choice(value[key]) if key in _ONE_OF else messages_in(value[key], role, depth + 1):
            return [*_system(value), *found] if role == "user" else found
    return None


def said_in(value: Any, role: str, depth: int = 0, *, is_alone: bool = True) -> list[Message] | None:
    """Also plain text, and text under a usual name, as in {"question": ...} or a function's arguments."""
    found = messages_in(value, role)
    if found and (found[-1].role in ("user", "tool", "injected", "command")) == (role == "user"):
        return found
    beside = _text_in(value, role, depth, is_alone)
    if not (found and beside):
        return found or beside
    # The list is the history, and the request or the answer stands beside it.
    return [*found, beside[-1]] if beside[-1].role == role and beside[-1] not in found[-2:-1] else found


def _text_in(value: Any, role: str, depth: int, is_alone: bool) -> list[Message] | None:
    inner = nested(value)
    if isinstance(inner, str) or (type(inner) in (int, float) and not (depth and is_alone)):
        return None if is_blank(inner) else [make_message(role, inner)]
    if depth > _DEPTH or not inner or has_known_role(inner):
        return None
    if isinstance(inner, list):
        if all(isinstance(each, dict) and "type" in each for each in inner):
            return None if any(map(has_known_role, inner)) else [make_message(role, inner)]
        texts = [each for each in inner if isinstance(each, str)]
        texts = [each for each in texts if not looks_like_an_id(each)] if texts[1:] else texts
        only = texts or inner
        return said_in(only[0], role, depth + 1) if len(only) == 1 else None
    if not isinstance(inner, dict):
        return None
    plain = {plain_name(name): each for name, each in inner.items() if each}
    keys = [key for key in (*_TEXTS[role], *_LISTS[role]) if key in plain]
    if is_alone := is_alone and len(plain) == 1:  # a sole argument, or a graph's node, may have any name
        keys = list(plain) if role == "user" or isinstance(next(iter(plain.values())), dict) else keys
    found = next(
        filter(None, (said_in(plain[key], role, depth + 1, is_alone=is_alone) for key in keys)), None
    )
    histories = (messages_in(plain.get(key), role) for key in _HISTORIES if role == "user")
    return found and [*next(filter(None, histories), []), *found]


def received_in(value: Any) -> list[Message]:
    """What a model returned. If it is no message, it is the answer itself, even if that is JSON."""
    if found := messages_in(value, "assistant"):
        return found
    inner = nested(value)
    if isinstance(inner, list) and inner and all(isinstance(each, dict) and "type" in each for each in inner):
        return [make_message("assistant", inner)]
    if isinstance(value, str):
        return [] if is_blank(value) or inner in ({}, []) else [make_message("assistant", value)]
    return said_in(value, "assistant") or []


def looks_like_an_id(text: str) -> bool:
    return text.isascii() and _ID.fullmatch(text[:200]) is not None


def refuse_if_cut(*values: Any) -> None:
    if any(isinstance(text := nested(each), str) and _OPENS_MESSAGES.match(text) for each in values):
        raise BadRecord(
            "its messages are cut off; does the logger or the spreadsheet limit a value's length?"
        )


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and role_of(value[0]) is not None


def _with_role(message: Any, role: str) -> Any:
    return {"role": role, "content": message} if isinstance(message, str) else message


def _choice(choices: Any) -> list[Message] | None:
    while isinstance(choices := nested(choices), list) and choices:
        choices = choices[0]
    choice = as_object(choices)
    message = next((choice[key] for key in ("message", "content", "delta") if choice.get(key)), None)
    if isinstance(message, dict):
        return read_messages([message if has_known_role(message) else message | {"role": "assistant"}])
    return [make_message("assistant", choice["text"])] if "text" in choice else None


def _system(body: dict[str, Any]) -> Sequence[Message]:
    prompt = body.get("system") or body.get("instructions")
    return [make_message("system", prompt)] if prompt else []

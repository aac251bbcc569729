"""One message, in the dialect of any provider or framework."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from oczy.core.display import first_few, quoted
from oczy.core.json_values import valid
from oczy.core.spoken import answer_in, command_in, request_in
from oczy.ingest.columns import Columns
from oczy.ingest.names import PROTOCOL, plain_name
from oczy.ingest.nested import nested
from oczy.ingest.records import BadRecord, as_text, is_blank
from oczy.ingest.shapes import NO_EXTRA, Extra, Label, Message

_ROLES = {
    "user": "user human prompter customer client visitor inbound incoming",
    "assistant": "assistant gpt chatgpt model bot chatbot ai llm bard bing claude gemini agent api "
    "outbound outgoing",
    "call": "functioncall toolcall tooluse reasoning thinking thought",
    "tool": "tool function observation functionresponse toolresponse toolresult ipython",
    "system": "system developer",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_ROLE_KEYS = ("role", "from")
_OTHER_ROLE_KEYS = ("sender", "speaker", "author", "type")  # they count only if their value is a role
_TEXT_KEYS = ("content", "value", "text", "parts", "refusal", "contents", "message", "utterance")
_CALL_KEYS = ("toolcalls", "functioncall")
_TEXT_PARTS = ("text", "inputtext", "outputtext", "refusal")
_CALL_PARTS = {"tooluse", "toolcall", "functioncall", "servertooluse"}
_RESULT_PARTS = {"toolresult", "toolcallresponse", "functionresponse", "toolreturn"}
_KNOWN_PARTS = {*_TEXT_PARTS, "thinking", "reasoning", "image", "imageurl", "tooluse", "toolresult"}
_UNTYPED_PARTS = {
    *("text", "thought", "thoughtsignature", "reasoningcontent", "inlinedata", "filedata", "image"),
    *_CALL_PARTS,
    *_RESULT_PARTS,
}
_REDACTED = re.compile(r"redacted.by.litel+m.{0,60}|__REDACTED__", re.IGNORECASE)


def role_of(name: Any) -> str | None:
    """LangChain's are class names, such as AIMessageChunk."""
    if isinstance(name, dict):
        name = name.get("role")
    return _role_named(name) if isinstance(name, str) and len(name) <= 40 else None


@lru_cache(maxsize=256)
def _role_named(name: str) -> str | None:
    return _ROLE_OF.get(
        plain_name(name).removesuffix("chunk").removesuffix("message").removeprefix("messagerole")
    )


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    plain = {plain_name(name): each for name, each in _unwrapped(value).items()}
    if "request" in plain:
        return False
    if plain.keys() == {"role"}:  # its writer left a null out
        return role_of(plain["role"]) is not None
    has_role = any(key in plain for key in _ROLE_KEYS) or _other_role(plain)
    return bool((has_role and any(key in plain for key in (*_TEXT_KEYS, *_CALL_KEYS))) or _item_role(plain))


def has_known_role(value: object) -> bool:
    if not isinstance(value, dict) or not is_message(value):
        return False
    return _role({plain_name(name): each for name, each in _unwrapped(value).items()}) is not None


def read_messages(listed: Sequence[Any], columns: Columns | None = None) -> list[Message]:
    messages = []
    for number, message in enumerate(listed, 1):
        try:
            messages.append(read_message(message, columns))
        except BadRecord as error:
            raise BadRecord(f"message {number}: {error}") from None
    return messages


def read_message(message: Any, columns: Columns | None = None) -> Message:
    """With `columns`, an answer's other keys are read as a label and as further columns."""
    if isinstance(message, list) and len(message) == 2 and role_of(message[0]):
        message = {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise BadRecord(f"should be an object (got {quoted(message)})")
    message = _unwrapped(message)
    plain = {plain_name(name): value for name, value in message.items() if value is not None}
    role = _role(plain)
    if role is None:
        name = next((plain[key] for key in _ROLE_KEYS if key in plain), None)
        keys = first_few([quoted(key) for key in message], 8)
        raise BadRecord(
            f"has no 'role' or 'from', only {keys}" if name is None else f"unknown role {quoted(name)}"
        )
    if role == "assistant" and plain.get("channel") == "analysis":
        role = "call"
    content = next((plain[key] for key in _TEXT_KEYS if plain.get(key) not in (None, "", [])), None)
    calls = any(plain.get(key) for key in _CALL_KEYS)
    if columns is None or role in ("user", "system", "tool"):
        return make_message(role, content, calls=calls)
    layout = columns.layout(tuple(message))
    extra = {
        name: value
        for name, value in layout.without(message, layout.label_field or "").items()
        if plain_name(name) not in PROTOCOL
    }
    return make_message(role, content, columns.label(message, layout), extra, calls=calls)


def make_message(
    role: str, content: Any, outcome: Label | None = None, extra: Extra = NO_EXTRA, *, calls: bool = False
) -> Message:
    """`content` is a text, a part or a list of parts. Of a system prompt, only the start is kept."""
    if role in ("tool", "call"):
        return Message(role, "", outcome, extra)
    if role == "system":
        start = content[0] if isinstance(content, list) and content else content
        return Message(
            role, str(start.get("text") or start.get("content") if isinstance(start, dict) else start)[:100]
        )
    parts = content if isinstance(content, list) else [content]
    texts = (
        [(valid(content), False)]
        if isinstance(content, str)
        else [it for part in parts for it in _texts(part)]
    )
    verbatim = "\n".join(text for text, _ in texts)
    if _REDACTED.fullmatch(verbatim):
        raise BadRecord(f"the logger left the text out, and wrote {quoted(verbatim)}")
    clean = request_in if role == "user" else answer_in
    texts = [each for part in _cited(parts) for each in _texts(part)] if parts[1:] else texts
    text = "\n".join(filter(None, (clean(text) for text, is_thought in texts if not is_thought)))
    kinds = {plain_name(str(name)) for part in parts if isinstance(part, dict) for name in _kinds(part)}
    if role == "user" and is_blank(text):
        role = "tool" if kinds & _RESULT_PARTS else role if is_blank(verbatim) else "injected"
        if role == "injected" and (command := command_in(verbatim)):
            role, text = "command", command
    elif role == "assistant" and (calls or kinds & _CALL_PARTS):
        role = "call"
    is_other = verbatim != text or (role == "tool" and "toolresult" not in kinds)
    return Message(role, text, outcome, extra, verbatim if is_other else None)


def parts_in(content: Any) -> Any:
    """Where content can only be text, as in a cell or an attribute, a list of parts is written as JSON."""
    found = nested(content)
    if not (isinstance(found, list) and found and all(isinstance(each, dict) for each in found)):
        return content
    is_untyped = all(each and _UNTYPED_PARTS.issuperset(map(plain_name, each)) for each in found)
    return (
        found
        if is_untyped or any(plain_name(str(each.get("type"))) in _KNOWN_PARTS for each in found)
        else content
    )


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """LangChain and OpenInference put a message inside another object."""
    if "lc" in message and isinstance(message.get("kwargs"), dict) and isinstance(message.get("id"), list):
        return {"type": (message["id"] or [None])[-1], **message["kwargs"]}
    if isinstance(message.get("data"), dict) and role_of(message.get("type")):
        return {"type": message["type"], **message["data"]}
    if len(message) == 1 and isinstance(message.get("message"), dict):
        return dict(message["message"])
    return message


def _role(plain: dict[str, Any]) -> str | None:
    name = next((plain[key] for key in _ROLE_KEYS if plain.get(key) is not None), None)
    if name is None:
        return _item_role(plain) or _other_role(plain)
    role = role_of(name)
    is_step = role == "assistant" and role_of(plain.get("type")) == "call"
    return "call" if is_step else role


def _other_role(plain: dict[str, Any]) -> str | None:
    return next(filter(None, (role_of(plain.get(key)) for key in _OTHER_ROLE_KEYS)), None)


def _item_role(plain: dict[str, Any]) -> str | None:
    """Most items of OpenAI's Responses API have a type and no role."""
    kind = plain.get("type")
    if not isinstance(kind, str):
        return None
    if kind.endswith(("_call_output", "_search_output", "_approval_response")):
        return "tool"
    if kind == "reasoning" or kind.endswith(("_call", "_approval_request", "_list_tools")):
        return "call"
    return "system" if kind in ("item_reference", "compaction", "remove") else None


def _cited(parts: Sequence[Any]) -> list[Any]:
    """Claude cuts a sentence into parts where a citation begins and ends."""
    found: list[Any] = []
    for before, part in pairwise([None, *parts]):
        pair = [it for it in (before, part) if isinstance(it, dict) and isinstance(it.get("text"), str)]
        if len(pair) == 2 and any(it.get("citations") for it in pair):
            found[-1] = found[-1] | {"text": found[-1]["text"] + pair[1]["text"]}
        else:
            found.append(part)
    return found


def _kinds(part: dict[str, Any]) -> Iterator[Any]:
    """Gemini and Bedrock name a part by its only key that has a value."""
    yield from [part["type"]] if part.get("type") else (key for key, value in part.items() if value)


def _texts(part: Any) -> Iterator[tuple[str, bool]]:
    """Each with whether it is a thought."""
    is_thought = False
    if isinstance(part, dict):
        part = part.get("message_content") if isinstance(part.get("message_content"), dict) else part
        if plain_name(str(part.get("type") or "text")) not in _TEXT_PARTS:  # a picture, a call, reasoning
            return
        is_thought = bool(part.get("thought"))
        part = next((part[key] for key in ("text", "content", "refusal", "parts") if part.get(key)), None)
        if isinstance(part, list):
            yield from (each for inner in part for each in _texts(inner))
            return
        if isinstance(part, dict):
            part = part.get("value")
    if text := as_text(part, "content"):
        yield text, is_thought

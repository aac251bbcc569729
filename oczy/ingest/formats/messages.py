"""A list of messages, as OpenAI and ShareGPT write it, and the turns that any such list makes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oczy.core.display import quoted
from oczy.core.turns import Outcome
from oczy.ingest import limits
from oczy.ingest.columns import Columns, Layout, plain_name
from oczy.ingest.formats.base import Cells, LogFormat
from oczy.ingest.json_records import parse
from oczy.ingest.records import BadRecord, Chat, Turn, as_extra, as_id, as_text, is_blank

_ROLES = {
    "user": "user human prompter customer",
    "assistant": "assistant gpt chatgpt model bot ai bard bing claude agent",
    "call": "functioncall toolcall",
    "tool": "tool function observation functionresponse toolresponse toolresult ipython",
    "system": "system developer",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_ROLE_KEYS = ("role", "from")
_TEXT_KEYS = ("content", "value", "text", "parts", "refusal")
_CALL_KEYS = ("toolcalls", "functioncall")
_PROTOCOL_KEYS = {
    *_ROLE_KEYS,
    *_TEXT_KEYS,
    *_CALL_KEYS,
    "annotations",
    "audio",
    "reasoningcontent",
    "markdown",
}
_PROMPT_KEYS = {"system", "tools", "functions"}
_TEXT_PARTS = (None, "text", "input_text", "output_text", "refusal")


class Message(NamedTuple):
    role: str  # a key of _ROLES; "call" is the assistant at work
    text: str = ""
    outcome: Outcome | None = None
    extra: Mapping[str, Any] = {}


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    names = set(map(plain_name, value))
    return not names.isdisjoint(_ROLE_KEYS) and not names.isdisjoint(_TEXT_KEYS) and "request" not in names


class MessageList(LogFormat):
    def recognises(self, cells: Cells, layout: Layout) -> bool:
        return "messages" in layout.fields

    def read(self, cells: Cells, layout: Layout) -> list[Chat]:
        listed = layout.get(cells, "messages")
        if isinstance(listed, str) and listed.lstrip().startswith("["):  # JSON in a table's cell
            listed = parse(listed)
        if isinstance(listed, BadRecord):
            raise listed
        return [_chat(listed, cells, layout, self.columns)]


def _chat(listed: Any, cells: Cells, layout: Layout, columns: Columns) -> Chat:
    if not isinstance(listed, list):
        raise BadRecord(f"{quoted(layout.fields['messages'])} should be a list (got {quoted(listed)})")
    messages = []
    for number, message in enumerate(listed, 1):
        try:
            messages.append(_message(message, columns))
        except BadRecord as error:
            raise BadRecord(f"message {number}: {error}") from None
    taken = {layout.fields.get("messages"), layout.fields.get("conversation_id")}
    conversation_id = as_id(layout.get(cells, "conversation_id"))
    is_whole = conversation_id is None
    own_id = next((name for name in cells if plain_name(name) == "id"), None)
    if is_whole and own_id and not columns.is_set_aside(own_id):
        conversation_id = as_id(cells[own_id])
        taken.add(own_id)
    extra = {
        name: value
        for name, value in cells.items()
        if name not in taken and plain_name(name) not in _PROMPT_KEYS
    }
    chat = make_chat(conversation_id, messages, extra, is_whole=is_whole)
    # A label on the whole record does not say which answer it is about, unless there is only one.
    if layout.label_column and len(chat.turns) == 1 and not chat.turns[0].outcome:
        extra.pop(layout.label_column, None)
        (turn,) = make_chat(conversation_id, messages, extra, is_whole=is_whole).turns
        return chat._replace(turns=[turn._replace(outcome=layout.outcome(cells))])
    return chat


def _message(message: Any, columns: Columns) -> Message:
    if not isinstance(message, dict):
        raise BadRecord(f"should be an object (got {quoted(message)})")
    plain = {plain_name(name): value for name, value in message.items() if value is not None}
    name = next((plain[key] for key in _ROLE_KEYS if key in plain), None)
    role = _ROLE_OF.get(plain_name(name)) if isinstance(name, str) else None
    if role is None:
        raise BadRecord("has no 'role' or 'from'" if name is None else f"unknown role {quoted(name)}")
    if role in ("system", "tool"):
        return Message(role)
    content = next((plain[key] for key in _TEXT_KEYS if key in plain), None)
    parts = content if isinstance(content, list) else [content]
    kinds = {str(part.get("type")) for part in parts if isinstance(part, dict)}
    text = "" if role == "call" else "\n".join(filter(None, map(_part_text, parts)))
    if role == "user":
        return Message("tool" if not text and "tool_result" in kinds else role, text)
    layout = columns.layout(tuple(message))
    extra = {
        name: value
        for name, value in message.items()
        if name != layout.label_column and plain_name(name) not in _PROTOCOL_KEYS
    }
    calls = "tool_use" in kinds or any(plain.get(key) for key in _CALL_KEYS)
    return Message("call" if calls else role, text, layout.outcome(message), extra)


def _part_text(part: Any) -> str:
    if isinstance(part, dict):
        if part.get("type") not in _TEXT_PARTS:  # a picture, a sound, a file, a call
            return ""
        part = part.get("text", part.get("refusal"))
        if isinstance(part, dict):
            part = part.get("value")
    return as_text(part, "content")


@dataclass
class _Exchange:
    asked: list[str] = field(default_factory=list)
    answered: list[str] = field(default_factory=list)
    last_role: str = "user"
    outcome: Outcome | None = None
    extra: dict[str, Any] = field(default_factory=dict)


def make_chat(
    conversation_id: str | None, messages: Iterable[Message], extra: Mapping[str, Any], *, is_whole: bool
) -> Chat:
    """A turn is all that the user wrote in a row, and all that the assistant wrote until the user's next."""
    exchanges: list[_Exchange] = []
    for message in messages:
        if message.role == "user" and (not exchanges or exchanges[-1].last_role != "user"):
            exchanges.append(_Exchange())
        if message.role == "system" or not exchanges:  # a greeting answers nothing
            continue
        current = exchanges[-1]
        if not is_blank(message.text):
            (current.asked if message.role == "user" else current.answered).append(message.text)
        current.last_role = message.role
        current.outcome = message.outcome or current.outcome
        current.extra |= {name: value for name, value in message.extra.items() if value is not None}
    if not exchanges:
        raise BadRecord("no message from the user")
    spoken: list[tuple[str, str]] = []
    for each in exchanges:
        # The last answer may be yet to come; any other that has no text is an empty one.
        is_open = each is exchanges[-1] and each.last_role != "assistant"
        spoken += [("user", text) for text in each.asked or [""]]
        spoken += [("assistant", text) for text in each.answered or ([] if is_open else [""])]
    unanswered = exchanges.pop().asked if exchanges[-1].last_role == "user" else []
    if not exchanges:
        raise BadRecord("no answer from the assistant")
    shared = as_extra(extra)
    if len(shared or "") * len(exchanges) > limits.EXTRA_CHARS:
        raise BadRecord(
            f"its other columns, copied to each turn, pass the limit of {limits.EXTRA_CHARS >> 20} MiB"
        )
    turns = [
        Turn(
            "\n\n".join(each.asked),
            "\n\n".join(each.answered),
            outcome=each.outcome,
            extra=as_extra({**extra, **each.extra}) if each.extra else shared,
        )
        for each in exchanges
    ]
    turns[-1] = turns[-1]._replace(next_request="\n\n".join(unanswered) or None)
    return Chat(conversation_id, turns, spoken, is_whole)

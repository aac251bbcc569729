"""A conversation of a ChatGPT export: a tree of messages, of which the user last saw one branch."""

import re
from typing import Any

from oczy.core.display import quoted
from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.nested import nested
from oczy.ingest.records import BadRecord, as_id, as_text
from oczy.ingest.shapes import ROOT, Conversation, Message
from oczy.ingest.speech.messages import make_message

_NOT_SAID = ("user_editable_context", "model_editable_context", "thoughts", "reasoning_recap")
_HIDING_FLAGS = (
    "is_visually_hidden_from_conversation",
    "is_user_system_message",
    "is_thinking_preamble_message",
)
# U+E200 to U+E201 is a citation or a widget, of which only an entity's name is part of the sentence.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201')
_CITATION = re.compile(
    "\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|\u3010[0-9:]+\u2020[^\u3010\u3011]*\u3011"
)


class ChatGpt(LogFormat):
    name = "ChatGPT export"

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        return "mapping" in cells and (isinstance(cells["mapping"], dict) or "current_node" in cells)

    def read(self, cells: Cells, layout: Layout) -> list[Conversation]:
        nodes = nested(cells["mapping"])
        if not isinstance(nodes, dict) or not nodes:
            raise BadRecord("'mapping' holds no messages")

        def written(key: str) -> float:
            time = _part(_part(nodes, key), "message").get("create_time")
            return time if isinstance(time, int | float) else 0

        messages = []
        for key in sorted(nodes, key=written):
            node = _part(nodes, key)
            parent = str(node.get("parent"))
            messages.append(
                _message(_part(node, "message"))._replace(id=key, parent=parent if parent in nodes else ROOT)
            )
        conversation_id = as_id(cells.get("conversation_id")) or as_id(cells.get("id"))
        current = as_id(cells.get("current_node"))
        return [Conversation(conversation_id, messages, {"title": cells.get("title")}, current=current)]


def _part(owner: Any, key: str) -> dict[str, Any]:
    part = owner.get(key) if isinstance(owner, dict) else None
    if part is not None and not isinstance(part, dict):
        raise BadRecord(f"{quoted(key)} should be an object (got {quoted(part)})")
    return part or {}


def _message(message: dict[str, Any]) -> Message:
    role, content = _part(message, "author").get("role"), _part(message, "content")
    hidden = any(_part(message, "metadata").get(flag) for flag in _HIDING_FLAGS)
    if role not in ("user", "assistant") or hidden or content.get("content_type") in _NOT_SAID:
        return Message("system")
    if role == "assistant" and (
        message.get("recipient") not in (None, "all") or message.get("channel") == "analysis"
    ):
        return Message("call")  # if no text follows, as with a picture, the answer is an empty one
    parts = content.get("parts") or content.get("text")
    texts = (
        as_text(part.get("text") if isinstance(part, dict) else part, "message")
        for part in (parts if isinstance(parts, list) else [parts])
    )
    text = "\n".join(filter(None, texts))
    written = {"create_time": time} if role == "assistant" and (time := message.get("create_time")) else {}
    return make_message(role, _CITATION.sub("", _ENTITY.sub(r"\1", text)), extra=written)

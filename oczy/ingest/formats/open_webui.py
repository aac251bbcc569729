"""A chat as Open WebUI exports it, or as its database holds it."""

from typing import Any

from oczy.ingest.assembly.times import as_number
from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat, parent_id
from oczy.ingest.labels import rating
from oczy.ingest.nested import as_object, dig, objects
from oczy.ingest.records import as_id
from oczy.ingest.shapes import Conversation, Message
from oczy.ingest.speech.messages import read_message, read_messages


class OpenWebUi(LogFormat):
    name = "Open WebUI"

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if isinstance(dig(layout.named(cells, "snapshot"), "chat"), dict):
            return True
        if not (layout.has("chat") or layout.has("history")):
            return False
        chat = _chat(cells, layout)
        is_header = layout.has("title") and layout.named(cells, "chat") == layout.names.get("chat", False)
        has_list = layout.has("chat") and "messages" in chat
        return is_header or has_list or isinstance(dig(chat, "history", "messages"), dict)

    def read(self, cells: Cells, layout: Layout) -> list[Conversation]:
        verdict, rated = (
            dig(layout.named(cells, "data"), "rating"),
            dig(layout.named(cells, "meta"), "message_id"),
        )
        if snapshot := as_object(dig(layout.named(cells, "snapshot"), "chat")):  # of the export of feedback
            cells, layout = snapshot, self.columns.layout(tuple(snapshot))
        chat = _chat(cells, layout)
        tree = as_object(dig(chat, "history", "messages"))
        nodes = [as_object(node) | {"id": key} for key, node in tree.items() if as_object(node).get("role")]
        nodes.sort(key=lambda node: as_number(node.get("timestamp")) or 0)
        messages = [
            _message(node)._replace(id=node["id"], parent=parent_id(node.get("parentId"))) for node in nodes
        ]
        if snapshot and (outcome := rating(verdict)):
            messages = [it._replace(outcome=outcome) if it.id == rated else it for it in messages]
        # The database holds a copy of each chat that was shared, under the user "shared-" and the chat's id.
        copied = str(layout.named(cells, "userid")).partition("shared-")[2]
        current = as_id(dig(chat, "history", "currentId"))
        extra = {
            "title": layout.named(cells, "title") or chat.get("title"),
            "user_id": None if copied else layout.named(cells, "userid"),
        }
        return [
            Conversation(
                as_id(copied) or as_id(layout.named(cells, "id")) or as_id(chat.get("id")),
                messages or [_message(node) for node in objects(chat.get("messages"))],
                extra,
                current=current if any(each.id == current for each in messages) else None,
            )
        ]


def _chat(cells: Cells, layout: Layout) -> dict[str, Any]:
    return as_object(layout.named(cells, "chat")) or dict(cells)


def _message(node: dict[str, Any]) -> Message:
    message = read_message({"role": node.get("role"), "content": node.get("content")})
    if message.role != "assistant":
        return message
    text = message.text or "\n\n".join(
        filter(None, (it.text for it in read_messages(objects(node.get("output")))))
    )
    if node.get("error") and not text:
        return Message("failed")
    extra = {
        "model": node.get("model"),
        "timestamp": node.get("timestamp"),
        "feedback_reason": dig(node, "annotation", "reason") or None,
        "feedback_comment": dig(node, "annotation", "comment") or None,
        "feedback_score": dig(node, "annotation", "details", "rating"),
    }
    return message._replace(text=text, outcome=rating(dig(node, "annotation", "rating")), extra=extra)

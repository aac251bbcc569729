"""A conversation of Claude's data export."""

from itertools import pairwise
from typing import Any

from oczy.core.display import quoted
from oczy.ingest.assembly.times import read_time
from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat, parent_id
from oczy.ingest.nested import objects
from oczy.ingest.records import BadRecord, as_id, as_text
from oczy.ingest.shapes import Conversation, Message
from oczy.ingest.speech.messages import make_message, role_of

_FOR_A_PART = "```\nThis block is not supported on your current device yet.\n```"


class ClaudeExport(LogFormat):
    name = "Claude export"

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        return layout.has("chatmessages") and "messages" not in layout.fields.keys() - layout.guessed

    def read(self, cells: Cells, layout: Layout) -> list[Conversation]:
        listed = objects(layout.named(cells, "chatmessages"))
        times = [read_time(each.get("created_at")).seconds or 0 for each in listed]
        order = sorted(range(len(listed)), key=times.__getitem__) if all(times) else range(len(listed))
        messages = [_message(listed[at]) for at in order]
        for at, (before, message) in enumerate(pairwise(messages.copy()), 1):
            # An export that names no parents has a second try right below the first.
            if message.parent is None and before.role != "user" != message.role and at > 1:
                messages[at] = message._replace(parent=messages[at - 1].parent or messages[at - 2].id)
        current = as_id(layout.named(cells, "currentleafmessageuuid"))
        conversation_id = as_id(layout.named(cells, "uuid", "id")) or layout.conversation_id(cells)
        extra = {"title": layout.named(cells, "name")}
        return [Conversation(conversation_id, messages, extra, current=current)]


def _message(message: dict[str, Any]) -> Message:
    """`text` may be empty, or may have the reasoning too, so it counts only where there are no parts."""
    sender = message.get("sender") or message.get("role")
    if not (role := role_of(sender)):
        raise BadRecord(f"unknown sender {quoted(sender)}")
    content = message.get("content") or as_text(message.get("text"), "text").replace(_FOR_A_PART, "")
    found = make_message(
        role, content, extra={"created_at": message.get("created_at")} if role != "user" else {}
    )
    if role == "user" and not found.text and message.get("text"):  # dictated
        found = make_message(role, message["text"])
    parent = parent_id(message["parent_message_uuid"]) if message.get("parent_message_uuid") else None
    return found._replace(id=as_id(message.get("uuid")), parent=parent)

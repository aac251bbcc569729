"""A conversation as LibreChat exports it, or one message of its database or of its CSV export."""

from collections.abc import Iterator
from typing import Any

from oczy.ingest.assembly.times import read_time
from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat, parent_id
from oczy.ingest.labels import rating
from oczy.ingest.nested import dig, first, is_true, objects
from oczy.ingest.records import as_id
from oczy.ingest.shapes import Conversation, Message, Said
from oczy.ingest.speech.messages import make_message


class LibreChat(LogFormat):
    name = "LibreChat"

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if layout.has("iscreatedbyuser"):
            return True
        return layout.has("conversationid") and any(
            "isCreatedByUser" in each for each in _roots(cells, layout)[:1]
        )

    def read(self, cells: Cells, layout: Layout) -> list[Conversation | Said]:
        conversation_id = layout.conversation_id(cells)
        if layout.has("iscreatedbyuser"):
            return [Said(conversation_id, self._message(cells, None), layout.when(cells))]
        nodes = list(_flat(_roots(cells, layout), None))
        times = [read_time(node.get("createdAt")).seconds for node, _ in nodes]
        order = sorted(range(len(nodes)), key=lambda at: times[at] or 0 if all(times) else at)
        messages = [self._message(*nodes[at]) for at in order]
        return [Conversation(conversation_id, messages, {"title": layout.named(cells, "title")})]

    def _message(self, node: Cells, parent: str | None) -> Message:
        layout = self.columns.layout(tuple(node))
        content = first(objects(layout.named(node, "content")), layout.named(node, "text"))
        if is_true(layout.named(node, "iscreatedbyuser")):
            message = make_message("user", content)
        else:
            feedback = layout.named(node, "feedback")
            extra = {
                "model": layout.named(node, "model"),
                "created_at": layout.named(node, "createdat"),
                "feedback_comment": dig(feedback, "text"),
            }
            message = make_message("assistant", content, rating(dig(feedback, "rating")), extra)
            has_error = any(part.get("type") == "error" for part in objects(content))
            if is_true(layout.named(node, "error")) or (has_error and not message.text):
                message = Message("failed")
        if parent is None and layout.has("parentmessageid"):
            parent = parent_id(layout.named(node, "parentmessageid"))
        return message._replace(id=as_id(layout.named(node, "messageid")), parent=parent)


def _roots(cells: Cells, layout: Layout) -> list[dict[str, Any]]:
    return objects(layout.named(cells, "messagestree", "messages"))


def _flat(nodes: list[dict[str, Any]], parent: str | None) -> Iterator[tuple[dict[str, Any], str | None]]:
    for node in nodes:
        yield node, parent
        yield from _flat(objects(node.get("children")), as_id(node.get("messageId")))

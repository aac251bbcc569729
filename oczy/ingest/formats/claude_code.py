"""One event of a Claude Code transcript."""

import re
from typing import Any

from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.nested import as_object, is_true, objects
from oczy.ingest.records import as_id
from oczy.ingest.shapes import Message, Said
from oczy.ingest.speech.messages import is_message, make_message, read_message, role_of

_SIGNS = ("leafuuid", "parentuuid", "issidechain")
_BOOKKEEPING = ("file-history-snapshot", "queue-operation", "custom-title", "last-prompt")
_NOT_SAID = ("ismeta", "iscompactsummary", "isapierrormessage", "isvisibleintranscriptonly")
_REFUSAL = re.compile(r"The user doesn't want to proceed.{0,300}?the user said:\s*(.+)", re.DOTALL)


class ClaudeCode(LogFormat):
    name = "Claude Code"
    _is_begun = False
    _last: tuple[str, str | None] = ("", None)  # the last event's id, and its conversation's

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        kind = layout.named(cells, "type")
        if kind is None or layout.is_turn or "messages" in layout.fields.keys() - layout.guessed:
            return False
        is_own_kind = kind in ("user", "assistant", "system", layout.names["type"])
        has_own_keys = layout.has("sessionid", "uuid") and (layout.has("message") or layout.has("subtype"))
        if any(map(layout.has, _SIGNS)) or (is_own_kind and has_own_keys):
            return True
        # New kinds of event keep coming. In a transcript, one with no message is bookkeeping.
        is_summary = cells.keys() == {"type", "summary"}
        return (
            kind in _BOOKKEEPING
            or is_summary
            or (self._is_begun and not is_message(cells) and not role_of(kind))
        )

    def read(self, cells: Cells, layout: Layout) -> list[Said]:
        self._is_begun = True
        own = as_id(layout.named(cells, "uuid"))
        is_to_a_subagent = is_true(layout.named(cells, "issidechain")) or layout.named(
            cells, "parenttooluseid"
        )
        if not own or is_to_a_subagent:
            return []
        said, message = as_object(layout.named(cells, "message")), Message("system")
        is_hidden = said.get("model") == "<synthetic>" or any(
            is_true(layout.named(cells, it)) for it in _NOT_SAID
        )
        if (kind := layout.named(cells, "type")) in ("user", "assistant") and not is_hidden:
            content = said.get("content") if said else layout.named(cells, "message")
            message = read_message({"role": kind, "content": content})
            if message.role == "tool" and (words := _typed_on_refusing(content)):
                message = make_message("user", words)
        elif is_true(layout.named(cells, "isapierrormessage")):
            message = Message("failed")
        elif (attached := as_object(layout.named(cells, "attachment"))).get("type") == "queued_command":
            message = make_message("user", attached.get("prompt"))  # typed while the assistant worked
        if kind == "assistant":
            extra = {"timestamp": layout.named(cells, "timestamp"), "cwd": layout.named(cells, "cwd")}
            message = message._replace(extra=extra | {"model": said.get("model")})
        parent = as_id(layout.named(cells, "parentuuid", "logicalparentuuid"))
        conversation_id = as_id(layout.named(cells, "sessionid"))
        if parent == self._last[0]:  # a resumed session has a new id
            conversation_id = self._last[1]
        self._last = own, conversation_id
        return [Said(conversation_id, message._replace(id=own, parent=parent), layout.when(cells))]


def _typed_on_refusing(content: Any) -> str:
    """What the user says in refusing a tool comes as that tool's result."""
    results = (_REFUSAL.match(str(part.get("content"))) for part in objects(content))
    return next((found[1] for found in results if found), "")

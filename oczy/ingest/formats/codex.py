"""One line of a Codex transcript. The session's id is on one line only."""

import re
from typing import Any

from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.nested import as_object, objects
from oczy.ingest.records import as_id
from oczy.ingest.shapes import Said
from oczy.ingest.speech.messages import has_known_role, read_message

_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_INJECTED = re.compile(
    r"<(skill|user_action)>.*</\1>\s*|</?image(?: name=[^>]*)?>|Warning: apply_patch was requested .*",
    re.DOTALL,
)


class Codex(LogFormat):
    name = "Codex"
    _context: dict[str, Any] | None = None
    _later_id: str | None = None
    _source: str | None = None
    _is_subagent = False

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        if layout.has("type", "payload"):
            kind = layout.named(cells, "type")
            return kind in _KINDS or kind == layout.names["type"] or self._context is not None
        # Early versions wrote bare items, below a line with the id.
        is_first = cells.keys() - {"git"} == {"id", "timestamp", "instructions"}
        return (
            is_first
            or cells.keys() == {"record_type"}
            or (self._context is not None and has_known_role(cells))
        )

    def read(self, cells: Cells, layout: Layout) -> list[Said]:
        kind, context = layout.named(cells, "type"), self._context or {}
        payload = as_object(layout.named(cells, "payload")) if layout.has("payload") else dict(cells)
        if kind == "session_meta" or "instructions" in cells:
            self._begin(payload)
        is_item = (kind == "response_item" or not layout.has("payload")) and has_known_role(payload)
        self._context = context | {
            key: payload[key] for key in ("model", "cwd") if key in payload and not is_item
        }
        if not is_item or self._is_subagent:  # other events repeat the items, or are the client's
            return []
        if payload.get("role") == "user" and (parts := objects(payload.get("content"))):
            payload |= {"content": [it for it in parts if not _INJECTED.fullmatch(str(it.get("text")))]}
            if not payload["content"]:
                return []
        message = read_message(payload)
        if message.role == "assistant":
            message = message._replace(extra=context | {"timestamp": layout.named(cells, "timestamp")})
        return [Said(self._later_id, message, layout.when(cells))]

    def _begin(self, session: dict[str, Any]) -> None:
        """Transcripts may have been joined. A fork repeats its source, with the line that names that."""
        own = as_id(session.get("id"))
        if own and own == self._source:
            return
        self._source = as_id(session.get("forked_from_id"))
        self._is_subagent = "subagent" in as_object(session.get("source"))
        self._later_id = own if self.conversation_id else None
        self.conversation_id = self.conversation_id or own

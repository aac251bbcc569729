"""One event of a Claude Code transcript."""

from oczy.ingest.columns import Cells, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.nested import as_object, is_true
from oczy.ingest.records import as_id
from oczy.ingest.shapes import Message, Said
from oczy.ingest.speech.messages import is_message, read_message, role_of

_SIGNS = ("leafuuid", "parentuuid", "issidechain")
_BOOKKEEPING = ("file-history-snapshot", "queue-operation", "custom-title", "last-prompt")
_NOT_SAID = ("ismeta", "iscompactsummary", "isapierrormessage", "isvisibleintranscriptonly")


class ClaudeCode(LogFormat):
    name = "Claude Code"
    _is_begun = False

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        kind = layout.named(cells, "type")
        if kind is None or layout.is_turn or "messages" in layout.fields:
            return False
        is_own_kind = kind in ("user", "assistant", "system", layout.names["type"])
        if any(map(layout.has, _SIGNS)) or (is_own_kind and layout.has("sessionid", "uuid", "message")):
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
        if not own or is_true(layout.named(cells, "issidechain")):  # an agent's talk with its subagent
            return []
        said, message = as_object(layout.named(cells, "message")), Message("system")
        is_hidden = said.get("model") == "<synthetic>" or any(
            is_true(layout.named(cells, it)) for it in _NOT_SAID
        )
        if (kind := layout.named(cells, "type")) in ("user", "assistant") and not is_hidden:
            content = said.get("content") if said else layout.named(cells, "message")
            message = read_message({"role": kind, "content": content})
        if kind == "assistant":
            extra = {"timestamp": layout.named(cells, "timestamp"), "cwd": layout.named(cells, "cwd")}
            message = message._replace(extra=extra | {"model": said.get("model")})
        parent = as_id(layout.named(cells, "parentuuid", "logicalparentuuid"))
        conversation_id = as_id(layout.named(cells, "sessionid"))
        return [Said(conversation_id, message._replace(id=own, parent=parent), layout.when(cells))]

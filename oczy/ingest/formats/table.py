"""A flat table's row: one turn."""

import re

from oczy.core.display import quoted
from oczy.ingest import limits
from oczy.ingest.columns import Layout
from oczy.ingest.formats.base import Cells, LogFormat
from oczy.ingest.records import BadRecord, Row, Turn, as_extra, as_id, as_text, is_blank

_WHOLE_NUMBER = re.compile(r"\+?([0-9]{1,12})(?:[.,]0*)?")


class FlatTable(LogFormat):
    def recognises(self, cells: Cells, layout: Layout) -> bool:
        is_chat = "messages" in layout.fields and is_blank(layout.get(cells, "request"))
        return "request" in layout.fields and "answer" in layout.fields and not is_chat

    def read(self, cells: Cells, layout: Layout) -> list[Row]:
        request, answer, reply = (
            as_text(layout.get(cells, each), each) for each in ("request", "answer", "reply")
        )
        if is_blank(request):
            raise BadRecord("the request is empty")
        conversation_id = as_id(layout.get(cells, "conversation_id"))
        # A position means nothing without a conversation, and is then one more of the user's columns.
        taken = set(layout.fields.values()) - {
            layout.fields.get("messages"),
            None if conversation_id else layout.fields.get("position"),
        }
        turn = Turn(
            request,
            answer,
            reply=None if is_blank(reply) else reply,
            outcome=layout.outcome(cells),
            extra=as_extra({name: value for name, value in cells.items() if name not in taken}),
        )
        return [Row(conversation_id, _position(cells, layout) if conversation_id else None, turn)]


def _position(cells: Cells, layout: Layout) -> int | None:
    if "position" not in layout.fields:
        return None
    value = layout.get(cells, "position")
    number = _WHOLE_NUMBER.fullmatch(str(value).strip())
    if not number or int(number[1]) > limits.POSITION:
        raise BadRecord(
            f"the position should be a whole number from 0 (got {quoted(value or '')}); if that column "
            f"means something else, add --column extra={quoted(layout.fields['position'])}"
        )
    return int(number[1])

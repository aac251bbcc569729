"""One message a record, as a chat app's database holds them."""

from collections import Counter
from itertools import chain
from typing import Any

from oczy.core.display import quoted
from oczy.ingest import names
from oczy.ingest.columns import LABELS, Cells, Columns, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.names import plain_name
from oczy.ingest.nested import is_true, nested
from oczy.ingest.records import BadRecord, RefusedFile, as_id, is_blank
from oczy.ingest.shapes import Message, Said
from oczy.ingest.speech.messages import has_known_role, is_message, parts_in, read_message, role_of

_ID_ENDINGS = ("id", "uuid", "key", "ref", "number", "no", "ticket", "case", "room", "channel", "user")
_ROWS_WATCHED = 1000


class MessageRow(LogFormat):
    name = "table of messages"
    fields = ("role", "content", "conversation_id", "position", "time", *LABELS)

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self._ids: dict[str, Counter[str]] = {}  # in a file with no conversation id, what may be one
        self._watched = 0

    def recognises(self, cells: Cells, layout: Layout) -> bool:
        role, content = layout.get(cells, "role"), layout.get(cells, "content")
        if "content" in layout.fields and "role" in layout.fields:
            is_vague = plain_name(layout.fields["role"]).endswith("type") and "role" in layout.guessed
            if not is_vague or role == layout.fields["role"] or role_of(role):
                return True
        is_header = "conversation_id" in layout.fields and content == layout.fields.get("content", False)
        return is_header or has_known_role(nested(content)) or is_message(cells)

    def read(self, cells: Cells, layout: Layout) -> list[Said]:
        conversation_id = layout.conversation_id(cells)
        if "conversation_id" not in layout.fields:
            self._watch(cells)
        elif not conversation_id:
            raise BadRecord(f"{quoted(layout.fields['conversation_id'])} is empty")
        message = read_message(_message(cells, layout))
        if message.role in ("assistant", "call"):
            extra = layout.without(cells, "role", "content", "conversation_id", *LABELS)
            kept = {name: value for name, value in extra.items() if plain_name(name) not in names.PROTOCOL}
            message = message._replace(outcome=self.columns.label(cells, layout), extra=kept)
        if layout.has("parentid") or layout.has("parentmessageid"):
            own, parent = (
                layout.named(cells, "messageid", "id"),
                layout.named(cells, "parentmessageid", "parentid"),
            )
            # pandas writes a column of integers with a blank among them as 1.0, 2.0, ...
            own, parent = ((as_id(each) or "").removesuffix(".0") or None for each in (own, parent))
            message = message._replace(id=own, parent=parent)
        return [Said(conversation_id, message, layout.when(cells))]

    def placeholder(self, cells: Cells, layout: Layout) -> Said | None:
        conversation_id = layout.conversation_id(cells)
        if "conversation_id" in layout.fields and not conversation_id:
            return None
        return Said(conversation_id, Message("rejected"), layout.when(cells))

    def finish(self) -> None:
        for name, values in self._ids.items():
            if len(values) > 1 and values.total() == self._watched and 1.5 * len(values) <= self._watched:
                raise RefusedFile(
                    f"its messages name no conversation, but {quoted(name)} groups them; add --column "
                    f"conversation_id={quoted(name)}, or --column extra={quoted(name)} if they are all one"
                )

    def _watch(self, cells: Cells) -> None:
        if self._watched < _ROWS_WATCHED:
            self._watched += 1
            for name, value in cells.items():
                may_be_id = plain_name(name).endswith(_ID_ENDINGS) and not self.columns.is_set_aside(name)
                if may_be_id and value is not None:
                    self._ids.setdefault(name, Counter())[str(value)[:100]] += 1


def _message(cells: Cells, layout: Layout) -> Any:
    content = layout.get(cells, "content")
    if "role" not in layout.fields or "content" not in layout.fields:
        return nested(content) if has_known_role(nested(content)) else dict(cells)
    others = (layout.named(cells, name) for name in names.ROLES if "role" in layout.guessed)
    role = next(filter(role_of, chain([layout.get(cells, "role")], others)), None)
    for name, if_true, if_false in (("isuser", "user", "assistant"), ("isbot", "assistant", "user")):
        if role is None and (flag := layout.named(cells, name)) is not None:
            role = if_true if is_true(flag) else if_false
    if role is None and has_known_role(cells):
        return dict(cells)
    if is_blank(role := role or layout.get(cells, "role")):
        raise BadRecord(f"{quoted(layout.fields['role'])} is empty")
    if has_known_role(inner := nested(content)) and not isinstance(content, str):
        return inner
    kept = {key: layout.named(cells, key) for key in ("type", "channel")}
    return kept | {
        "role": role,
        "content": parts_in(content),
        "tool_calls": nested(layout.named(cells, "toolcalls")),
    }

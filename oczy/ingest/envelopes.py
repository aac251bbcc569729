"""The records inside a JSON value that is none itself."""

from typing import Any

from oczy.ingest.columns import Columns
from oczy.ingest.formats.choice import Formats
from oczy.ingest.formats.table import FlatTable
from oczy.ingest.speech.messages import is_message


def is_part(value: Any, columns: Columns) -> bool:
    """A message that names no conversation belongs to the list that it is in."""
    return is_message(value) and "conversation_id" not in columns.layout(tuple(value)).fields


def _is_one_chat(items: list[Any], owner: dict[str, Any], columns: Columns) -> bool:
    """Else the list is of conversations, or is a page of a table of messages."""
    if not any(map(is_message, items[:10])):
        return False
    named = {repr(columns.layout(tuple(it)).get(it, "conversation_id")) for it in items if is_message(it)}
    layout = columns.layout(tuple(owner))
    is_page = "messages" in layout.guessed and "conversation_id" not in layout.fields and not layout.has("id")
    return len(named - {"None"}) < 2 and not is_page


def records_in(value: Any, formats: Formats) -> list[Any] | None:
    """The records of `[...]` on one line, or of an envelope such as `{"data": [...]}`."""

    def holds_records(items: Any) -> bool:
        return isinstance(items, list) and any(
            isinstance(item, dict) and formats.of(item) and not is_part(item, formats.columns)
            for item in items[:10]
        )

    if not isinstance(value, dict):
        return value if holds_records(value) else None
    if not any(isinstance(each, list | dict) for each in value.values()):
        return None
    chosen, keyed = formats.of(value), _by_key(value)
    if keyed and not (chosen and "messages" in keyed[0] and "id" not in value):
        return keyed
    if chosen and not chosen.may_be_envelope:
        return None
    lists = [items for items in value.values() if holds_records(items)]
    if chosen:  # as {"conversations": [...]} is, unless the list is of its own messages
        lists = [items for items in lists if not _is_one_chat(items, value, formats.columns)]
    elif not lists and len(value) <= 3:
        inner = (records_in(each, formats) for each in value.values() if isinstance(each, dict))
        lists = [items for items in inner if items]
        if not lists and all(isinstance(each, dict) for each in value.values()):  # as {"result": {...}}
            lists = [[each] for each in value.values() if formats.of(each)]
    return [_with_id(item, value, formats) for items in lists for item in items] or None


def _by_key(value: dict[str, Any]) -> list[Any] | None:
    """A table as pandas writes it, column by column. Or conversations under their ids."""
    parts = list(value.values())
    if not parts[1:] or "chosen" in value:  # which is one of two versions of a conversation
        return None
    if all(isinstance(each, list) and any(map(is_message, each)) for each in parts):
        return [{"id": key, "messages": each} for key, each in value.items()]
    if not all(isinstance(each, dict) for each in parts):
        return None
    if all(isinstance(each.get("messages"), list) for each in parts):
        return [{"id": key} | each for key, each in value.items()]
    numbers = [key for key in parts[0] if key.isdecimal() and all(key in each for each in parts)]
    return [{name: column[key] for name, column in value.items()} for key in numbers] or None


def _with_id(item: Any, owner: dict[str, Any], formats: Formats) -> Any:
    """A turn belongs to the conversation whose record holds it."""
    layout = formats.columns.layout(tuple(owner))
    name = layout.fields.get("conversation_id") or layout.names.get("id")
    if not (name and isinstance(owner[name], str | int) and isinstance(item, dict)):
        return item
    if "conversation_id" in formats.columns.layout(tuple(item)).fields:
        return item
    shared = {key: each for key, each in owner.items() if key != name and not isinstance(each, list | dict)}
    is_turn = isinstance(formats.of(item), FlatTable)
    return shared | item | {"conversation_id": owner[name]} if is_turn else item

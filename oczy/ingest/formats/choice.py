"""Gives each record of a file to the first format that recognises it."""

from functools import lru_cache
from typing import Any

from oczy.core.display import first_few, quoted
from oczy.ingest.columns import SHEET_ID, Cells, Columns, Layout
from oczy.ingest.formats.base import LogFormat
from oczy.ingest.formats.calls import ModelCall
from oczy.ingest.formats.chatgpt import ChatGpt
from oczy.ingest.formats.claude import ClaudeExport
from oczy.ingest.formats.claude_code import ClaudeCode
from oczy.ingest.formats.codex import Codex
from oczy.ingest.formats.langfuse import Langfuse
from oczy.ingest.formats.librechat import LibreChat
from oczy.ingest.formats.litellm import LiteLlm
from oczy.ingest.formats.message_lists import MessageList
from oczy.ingest.formats.message_rows import MessageRow
from oczy.ingest.formats.open_webui import OpenWebUi
from oczy.ingest.formats.otel import OpenTelemetry
from oczy.ingest.formats.table import FlatTable, NamedTable
from oczy.ingest.names import plain_name
from oczy.ingest.nested import unflattened
from oczy.ingest.records import BadFile, BadRecord, DamagedRow, UnknownRecord, is_blank
from oczy.ingest.shapes import Item
from oczy.ingest.speech.messages import is_message

FORMATS: tuple[type[LogFormat], ...] = (
    NamedTable,
    *(ChatGpt, ClaudeExport, OpenWebUi, LibreChat, ClaudeCode, Codex, OpenTelemetry, Langfuse, LiteLlm),
    *(ModelCall, MessageList, FlatTable, MessageRow),
)
_BODIES = ("request", "response", "input", "output", "proxy_server_request")
_BODY_KEYS = ("messages", "choices", "input", "output", "content")


class Formats:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.used: dict[LogFormat, Layout] = {}  # each with the layout of its first record
        self._formats = [each(columns) for each in FORMATS]
        self._last: LogFormat | None = None

    def of(self, cells: Cells) -> LogFormat | None:
        cells = self._regrouped(cells)
        layout = self.columns.layout(tuple(cells))
        for each in self._formats:
            if each.recognises(cells, layout):
                return each
        return None

    def read(self, value: Any) -> list[Item | BadRecord] | None:
        """None for a blank row."""
        if isinstance(value, BadRecord):
            raise value
        if isinstance(value, list) and any(map(is_message, value)):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise BadRecord(f"should be an object (got {quoted(value)})")
        if len(value) > 1 and all(map(is_blank, value.values())):
            return None
        value = self._regrouped(value)
        layout = self.columns.layout(tuple(value))
        if (
            layout.has(plain_name(SHEET_ID))
            and layout.names[plain_name(SHEET_ID)] not in layout.fields.values()
        ):
            raise BadFile("a label sheet, not a log; read it with `oczy label DATASET --read FILE`")
        if layout.clash:
            raise BadRecord(layout.clash)
        if not (chosen := self.of(value)):
            raise UnknownRecord(lacking(layout, value), value)
        self._last = chosen
        items = list(chosen.read(value, layout))
        self.used.setdefault(chosen, layout)
        return items

    def _regrouped(self, cells: Cells) -> Cells:
        """A table that was made by flattening JSON has columns such as `response.choices`."""
        bodies = _flattened_bodies(tuple(cells))
        if not bodies or "request" in (it := self.columns.layout(tuple(cells))).fields.keys() - it.guessed:
            return cells
        filled = {name: value for name, value in cells.items() if not is_blank(value)}
        others = {name: value for name, value in cells.items() if name.partition(".")[0] not in bodies}
        return others | {body: unflattened(filled, body) for body in bodies}

    def placeholder(self, value: Any) -> Item | None:
        cells = value.cells if isinstance(value, DamagedRow) else value
        if not isinstance(cells, dict) or not (chosen := self.of(cells) or self._last):
            return None
        try:
            return chosen.placeholder(cells, self.columns.layout(tuple(cells)))
        except BadRecord:  # the row is rejected already
            return None


@lru_cache(maxsize=256)
def _flattened_bodies(names: tuple[str, ...]) -> list[str]:
    return [body for body in _BODIES if any(f"{body}.{key}" in names for key in _BODY_KEYS)]


def lacking(layout: Layout, cells: Cells) -> str:
    missing = [field for field in ("request", "answer") if field not in layout.fields]
    found = first_few([quoted(name) for name in cells], 12)
    return f"no {' or '.join(missing or ['message'])} among the columns ({found})"

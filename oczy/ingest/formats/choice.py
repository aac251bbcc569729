"""Gives each record of a file to the first format that recognises it."""

from collections.abc import Iterator
from typing import Any

from oczy.core.display import quoted
from oczy.ingest.columns import SHEET_ID, Columns, missing_columns, plain_name
from oczy.ingest.formats.base import Cells, LogFormat
from oczy.ingest.formats.chatgpt import ChatGpt
from oczy.ingest.formats.messages import MessageList, is_message
from oczy.ingest.formats.table import FlatTable
from oczy.ingest.records import BadFile, BadRecord, Chat, Record, Row, is_blank

FORMATS: tuple[type[LogFormat], ...] = (FlatTable, ChatGpt, MessageList)


class Formats:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._formats = [each(columns) for each in FORMATS]

    def of(self, cells: Cells) -> LogFormat | None:
        layout = self.columns.layout(tuple(cells))
        return next((each for each in self._formats if each.recognises(cells, layout)), None)

    def read(self, value: Any) -> list[Row | Chat] | None:
        """None for a blank row."""
        if isinstance(value, BadRecord):
            raise value
        if isinstance(value, list) and any(map(is_message, value)):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise BadRecord(f"should be an object (got {quoted(value)})")
        if len(value) > 1 and all(map(is_blank, value.values())):
            return None
        layout = self.columns.layout(tuple(value))
        if any(plain_name(name) == plain_name(SHEET_ID) for name in layout.others):
            raise BadFile("a label sheet, not a log; read it with `oczy label DATASET --read FILE`")
        if layout.clash or not (chosen := self.of(value)):
            raise BadRecord(layout.clash or missing_columns(layout))
        return list(chosen.read(value, layout))

    def finish(self) -> Iterator[Record]:
        return (record for each in self._formats for record in each.finish())

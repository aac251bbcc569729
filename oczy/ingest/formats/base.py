"""What a log format must do: say which shape a record has, and where its id, time, role and text are."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from oczy.ingest.columns import Cells, Columns, Layout
from oczy.ingest.records import BadRecord, as_id, is_blank
from oczy.ingest.shapes import ROOT, Item


class LogFormat(ABC):
    """One is made for each file, and gets those of its records that it recognises, in order."""

    name: str
    fields: tuple[str, ...] = ()  # those that `--column` can name for it
    may_be_envelope = False  # a record that it recognises may only wrap a list of records

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.conversation_id: str | None = None  # for the file's messages that name none

    @abstractmethod
    def recognises(self, cells: Cells, layout: Layout) -> bool:
        """It is also asked about a table's header, with each name as its own value."""

    @abstractmethod
    def read(self, cells: Cells, layout: Layout) -> Iterable[Item | BadRecord]:
        """A bad record raises `BadRecord`. A bad part of one may be returned as that."""

    def placeholder(self, cells: Cells, layout: Layout) -> Item | None:
        """For a rejected record, so that those around it do not become neighbours."""
        return None

    def finish(self) -> None:  # noqa: B027
        """At the file's end. It may raise `RefusedFile`."""


def parent_id(value: Any) -> str:
    """Of a message in a tree. A first message has none, or one of zeros."""
    parent = None if is_blank(value) else as_id(value)
    return ROOT if not parent or parent.startswith("00000000-") else parent

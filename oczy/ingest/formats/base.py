"""What a log format must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from oczy.ingest.columns import Columns, Layout
from oczy.ingest.records import Chat, Record, Row

Cells = Mapping[str, Any]


class LogFormat(ABC):
    """One is made for each file, and gets those of its records that it recognises, in order."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    @abstractmethod
    def recognises(self, cells: Cells, layout: Layout) -> bool:
        """It is also asked about a table's header, with each name as its own value."""

    @abstractmethod
    def read(self, cells: Cells, layout: Layout) -> Iterable[Row | Chat]:
        """The turns and conversations that this record completes. A bad one raises `BadRecord`."""

    def finish(self) -> Iterable[Record]:
        """At the file's end, the conversations that span records, each as a `Chat` or a `BadRecord`."""
        return ()

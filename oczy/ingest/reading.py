"""Reads one unpacked file into the assembler, and says what it was and what was wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from oczy.core.display import counted, first_few, quoted
from oczy.ingest import advice, limits
from oczy.ingest.assembly.assembler import Assembler
from oczy.ingest.columns import Columns
from oczy.ingest.files import read_records
from oczy.ingest.formats.choice import Formats
from oczy.ingest.import_report import Reading
from oczy.ingest.records import BadFile, BadRecord, Record, RefusedFile, UnknownRecord
from oczy.ingest.shapes import Row, Said

_SAMPLE = 50
_NO_FLAG = "; `oczy import --help` says what it reads, and how to name your own columns"


@dataclass
class FileReader:
    number: int
    name: str
    content: IO[bytes]
    room: int
    columns: Columns
    encoding: str | None
    assembler: Assembler
    rejected: list[tuple[str, str]] = field(default_factory=list)  # place, cause
    _sample: list[dict[str, Any]] = field(default_factory=list)
    _unknown: list[tuple[str, UnknownRecord]] = field(default_factory=list)
    _sheets: list[str] = field(default_factory=list)  # that were not read
    _without_id: int = 0
    _with_id: int = 0
    _is_one_chat: bool = False

    def __post_init__(self) -> None:
        self._formats = Formats(self.columns)

    def read(self) -> None:
        """After a `BadFile`, the records before the fault are kept; after a `RefusedFile`, none may be."""
        try:
            self._read_records()
        except RefusedFile:
            raise
        except BadFile:
            self._finish()
            raise
        self._finish()

    def readings(self) -> Iterator[Reading]:
        for each, layout in self._formats.used.items():
            mapping = {name: layout.fields[name] for name in each.fields if name in layout.fields}
            yield Reading(self.name, each.name, mapping)

    def notes(self) -> Iterator[str]:
        yield from advice.hints(self._sample, self._formats)
        if self._sheets:
            yield f"{self.name}: passed over what is hidden or holds no log: {first_few(self._sheets, 5)}"
        if self._is_one_chat:
            yield f"{self.name}: its messages name no conversation, so they were read as one"
        if self._without_id and self._with_id:
            rows = counted(self._without_id, "row")
            yield f"{self.name}: {rows} with no conversation id, among rows with one; each is a conversation"
        for layout in self._formats.used.values():
            if layout.has("messages", "response") and self.columns.was_extra("response"):
                yield (
                    f"{quoted(layout.names['response'])} is an extra column in this dataset, and stays one; "
                    "to read these records as model calls, import them under a new name"
                )

    def _records(self, formats: Formats) -> Iterator[Record]:
        self._sheets.clear()
        return read_records(self.content, self.room, formats, self.encoding, self._sheets.append)

    def _read_records(self) -> None:
        seen = bad_in_a_row = blanks = 0
        for place, value in self._records(self._formats):
            if bad_in_a_row == limits.REJECTED_IN_A_ROW:
                raise BadFile(f"not read, after {bad_in_a_row:,} rejected records in a row", f"from {place}")
            try:
                if self._add(place, value):
                    bad_in_a_row = 0
                elif (blanks := blanks + 1) > limits.BLANK_ROWS:
                    raise BadFile(f"more than the limit of {limits.BLANK_ROWS:,} blank rows", f"from {place}")
                else:
                    continue
            except BadRecord as error:
                self.rejected.append((place, str(error)))
                if isinstance(error, UnknownRecord) and len(self._unknown) < _SAMPLE:
                    self._unknown.append((place, error))
                if placeholder := self._formats.placeholder(value):
                    self.assembler.add(self.number, place, placeholder)
                bad_in_a_row += 1
            seen += 1
        if not seen:
            raise BadFile("it holds no records")

    def _add(self, place: str, value: Any) -> bool:
        """False for a blank row."""
        if (items := self._formats.read(value)) is None:
            return False
        for item in items:
            if isinstance(item, BadRecord):
                self.rejected.append((place, str(item)))
                continue
            self.assembler.add(self.number, place, item)
            if isinstance(item, Row):
                self._with_id += bool(item.conversation_id)
                self._without_id += not item.conversation_id
            elif isinstance(item, Said) and not item.conversation_id:
                self._is_one_chat = True
        if len(self._sample) < _SAMPLE and isinstance(value, dict):
            self._sample.append(value)
        return True

    def _finish(self) -> None:
        if self._unknown and not self._formats.used:
            place, error = self._unknown[0]
            flags = advice.mending([each.cells for _, each in self._unknown], self.columns, self._records)
            raise RefusedFile(f"{error}; this reads it: {flags}" if flags else f"{error}{_NO_FLAG}", place)
        for each in self._formats.used:
            each.finish()
            if each.conversation_id:
                self.assembler.name_file(self.number, each.conversation_id)
                self._is_one_chat = False

"""Imports chat logs into a dataset: given files and folders, or what is new in a watched folder."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from oczy.core.display import counted, first_few, printable, quoted
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.datasets.dataset import Dataset, changing_dataset, dataset_names
from oczy.ingest import limits
from oczy.ingest.columns import Columns, proposals
from oczy.ingest.files import read_records
from oczy.ingest.formats.choice import Formats
from oczy.ingest.import_report import ImportReport, NothingImported
from oczy.ingest.merging import Merger
from oczy.ingest.records import BadFile, BadRecord, Chat, DamagedRow, Rejection, Row, as_id
from oczy.ingest.unpacking import files_in, sources
from oczy.store.digests import file_digest

_SETTLING_SECONDS = 1.0
_NOTICES_A_FILE = 20


def import_logs(
    home: Path, name: str, paths: Iterable[Path], columns: Mapping[str, str] = {}
) -> ImportReport:
    """`columns` gives the user's column for a field, as in {"request": "prompt"}."""
    paths = [Path(path) for path in paths]
    for path in paths:
        if not path.exists():
            raise OczyError(f"{printable(str(path))}: no such file or folder")
    with changing_dataset(home, name) as dataset:
        job = _Import(dataset, columns)
        for path in paths:
            for file in job.logs_in(path) if path.is_dir() else [path]:
                job.read(file)
        report = job.report()
        if not report.turns and not report.forgotten:
            raise NothingImported(report, printable(", ".join(map(str, paths))))
        if unmet := job.columns.unmet():
            raise OczyError(f"--column: no record has a column {quoted(unmet[0])}; nothing was imported")
        dataset.db.executemany("REPLACE INTO column_names VALUES (?, ?)", job.columns.given.items())
    return report


def import_watched(home: Path, name: str, folder: Path) -> ImportReport:
    """A file that cannot be read to its end is tried again, and reported again, the next time."""
    if not folder.is_dir():
        raise OczyError(f"{printable(str(folder))}: no such folder to watch")
    with suppress(NothingImported), changing_dataset(home, name) as dataset:
        job = _Import(dataset, {})
        for path in job.logs_in(folder):
            start = len(job.rejected)
            job.read_if_new(path)
            for rejection in job.rejected[start : start + _NOTICES_A_FILE]:
                notice(str(rejection))
            if (more := len(job.rejected) - start - _NOTICES_A_FILE) > 0:
                notice(printable(f"{path}: {more:,} more rejected; `oczy import` on this file lists them"))
        report = job.report()
        if not report.turns and name not in dataset_names(home):
            raise NothingImported(report, str(folder))  # so that no empty dataset is left
    for note in report.notes:
        notice(note)
    return report


class _Import:
    def __init__(self, dataset: Dataset, columns: Mapping[str, str]) -> None:
        remembered = dataset.db.execute("SELECT name, field FROM column_names ORDER BY rowid DESC")
        self.columns = Columns(columns, remembered.fetchall())
        self.rejected: list[Rejection] = []
        self._dataset = dataset
        self._merger = Merger(dataset, self._reject)
        self._source = ""
        self._files = 0
        self._passed_over: list[str] = []
        self._hints: dict[str, None] = {}
        self._hinted_at: object = None

    def logs_in(self, folder: Path) -> list[Path]:
        logs, others = files_in(folder)
        self._passed_over += map(str, others)
        return logs

    def read(self, path: Path) -> bool:
        """Whether all of it could be read."""
        self._files += 1
        whole = True
        for name, content, room in sources(path, self._passed_over.append):
            self._source, formats = name, Formats(self.columns)
            try:
                if isinstance(content, BadFile):
                    raise content
                self._read_records(content, room, formats)
            except BadFile as error:
                self._reject(error.place, str(error))
                whole = False
            except OSError as error:
                self._reject("whole file", f"cannot be read ({error.strerror})")
                whole = False
            for place, found in formats.finish():
                if isinstance(found, BadRecord):
                    self._reject(place, str(found))
                else:
                    self._merger.add(place, found)
            self._merger.end_file()
        return whole

    def read_if_new(self, path: Path) -> None:
        db, merger = self._dataset.db, self._merger
        before = (merger.arrived, merger.forgotten, merger.continued, len(self.rejected), self._files)
        try:
            stamp, digest = _stamp(path), file_digest(path)
            if db.execute("SELECT 1 FROM watched_files WHERE digest = ?", [digest]).fetchone():
                return
            with self._dataset.transaction():
                if self.read(path) and (merger.arrived, merger.forgotten) != before[:2]:
                    db.execute("INSERT INTO watched_files VALUES (?)", [digest])
                # Nothing in a CSV file shows that its last row is whole, except that nobody adds to it.
                time.sleep(max(0, min(_SETTLING_SECONDS, stamp[0] + _SETTLING_SECONDS - time.time())))
                if _stamp(path) != stamp:
                    raise BadFile("still being written; left for the next time")
        except (BadFile, OSError) as error:
            merger.arrived, merger.forgotten, merger.continued, rejected, files = before
            self._files = files + 1
            cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else str(error)
            self.rejected[rejected:] = [Rejection(str(path), "whole file", cause)]

    def _read_records(self, file: IO[bytes], room: int, formats: Formats) -> None:
        seen = bad_in_a_row = blanks = 0
        for place, value in read_records(file, room, formats):
            if bad_in_a_row == limits.REJECTED_IN_A_ROW:
                raise BadFile(f"not read, after {bad_in_a_row:,} rejected records in a row", f"from {place}")
            try:
                completed = formats.read(value)
            except BadRecord as error:
                self._reject(place, str(error))
                self._hold_position(value.cells if isinstance(value, DamagedRow) else value)
                bad_in_a_row += 1
            else:
                if completed is None:
                    if (blanks := blanks + 1) > limits.BLANK_ROWS:
                        raise BadFile(
                            f"more than the limit of {limits.BLANK_ROWS:,} blank rows", f"from {place}"
                        )
                    continue
                for each in completed:
                    self._hint(value, each)
                    self._merger.add(place, each)
                bad_in_a_row = 0
            seen += 1
        if not seen:
            raise BadFile("it holds no records")

    def _hold_position(self, cells: Any) -> None:
        if isinstance(cells, dict):
            layout = self.columns.layout(tuple(cells))
            with suppress(BadRecord):  # the row is rejected already
                if conversation_id := as_id(layout.get(cells, "conversation_id")):
                    self._merger.hold_position(conversation_id)

    def _hint(self, cells: Any, record: Row | Chat) -> None:
        """A column that we did not take for an id or a label changes the result, and would go unnoticed."""
        layout = self.columns.layout(tuple(cells)) if isinstance(cells, dict) else None
        if layout is None or (layout, type(record)) == self._hinted_at:
            return
        self._hinted_at = (layout, type(record))
        spare = layout._replace(
            others=tuple(each for each in layout.others if not self.columns.is_set_aside(each))
        )
        for field, option in proposals(spare).items():
            if isinstance(record, Row) or (field == "conversation_id" and not record.conversation_id):
                self._hints.setdefault(
                    f"a column was kept as an extra one; to use it as the {field}, add {option}"
                )
        if isinstance(record, Chat) and layout.label_column:
            self._hints[
                f"{quoted(layout.label_column)} labels only conversations of one turn; "
                "in longer ones, put it on the assistant's messages"
            ] = None

    def _reject(self, place: str, cause: str) -> None:
        self.rejected.append(Rejection(self._source, place, cause))

    def report(self) -> ImportReport:
        merger = self._merger
        kept, added, updated = merger.counts()
        notes = list(self._hints)
        if repeated := merger.arrived - kept.turns:
            notes.append(f"{counted(repeated, 'turn')} came again within these files; each is kept once")
        if merger.continued:
            notes.append(
                f"{counted(merger.continued, 'time')}, turns were added after the stored ones with their id, "
                "though no text links them; that is wrong if your files reuse ids"
            )
        if merger.forgotten:
            notes.append(f"skipped {counted(merger.forgotten, 'turn')} of forgotten conversations")
        if others := self._passed_over:
            shown = first_few(others, 5)
            notes.append(f"passed over {counted(len(others), 'file')} not named like a log: {shown}")
        return ImportReport(
            self._dataset.name,
            **kept._asdict(),
            added=added,
            updated=updated,
            repeated=repeated,
            forgotten=merger.forgotten,
            files=self._files,
            rejected=tuple(self.rejected),
            notes=tuple(map(printable, notes)),
            total=self._dataset.counts(),
        )


def _stamp(path: Path) -> tuple[float, int]:
    status = path.stat()
    return status.st_mtime, status.st_size

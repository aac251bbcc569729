"""Imports chat logs into a dataset: given files and folders, or what is new in a watched folder."""

import io
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from oczy.core.display import counted, first_few, printable, quoted
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.datasets.dataset import Dataset, changing_dataset, dataset_names, trying_dataset
from oczy.ingest.assembly.assembler import Assembler
from oczy.ingest.columns import Columns
from oczy.ingest.containers.unpacking import Source, files_in, sources
from oczy.ingest.import_report import ImportReport, NothingImported, Reading
from oczy.ingest.reading import FileReader
from oczy.ingest.records import BadFile, BadRecord, RefusedFile, Rejection
from oczy.ingest.shapes import Place, Row
from oczy.ingest.storing.merging import Merger
from oczy.ingest.storing.writing import Writer
from oczy.store.digests import file_digest

_SETTLING_SECONDS = 1.0
_NOTICES_A_FILE = 20
_TURNS_SHOWN = 10  # of a conversation, by a dry run
_LEFT_OUT = {
    "branch": ("request", "on branches that the user did not go on with, such as an edited message's"),
    "step": ("model call", "that the client made for itself, such as for a title or a search"),
    "trace": (
        "trace",
        "whose input and output hold no request and answer; scores need their traces in the same import",
    ),
    "example": ("turn", "that no call gave and that many requests follow, as the examples of a prompt do"),
    "unanswered": ("request", "that never got an answer"),
}


def import_logs(
    home: Path,
    name: str,
    paths: Iterable[Path],
    columns: Mapping[str, str] = {},
    *,
    encoding: str | None = None,
    day_first: bool | None = None,
    dry_run: bool = False,
) -> ImportReport:
    """`columns` gives the user's column for a field, as in {"request": "prompt"}."""
    paths = [Path(path) for path in paths]
    for path in paths:
        if not path.exists():
            raise OczyError(f"{printable(str(path))}: no such file or folder")
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except (LookupError, ValueError):
        raise OczyError(f"--encoding: no encoding {quoted(encoding)}; a common one is windows-1252") from None
    with (trying_dataset if dry_run else changing_dataset)(home, name) as dataset:
        job = _Import(dataset, columns, encoding, day_first)
        for path in paths:
            for file in job.logs_in(path) if path.is_dir() else [path]:
                job.read(file)
        job.store()
        report = job.report()
        if not report.turns and not report.forgotten:
            raise NothingImported(report, printable(", ".join(map(str, paths))))
        if unmet := job.columns.unmet():
            raise OczyError(f"--column: no record has a column {quoted(unmet[0])}; nothing was imported")
        dataset.db.executemany("REPLACE INTO column_names VALUES (?, ?)", job.columns.given.items())
        if dry_run:
            shown = (islice(dataset.turns(each), _TURNS_SHOWN) for each in job.writer.first_conversations)
            report = replace(report, preview=tuple(turn for turns in shown for turn in turns))
    return report


def import_watched(home: Path, name: str, folder: Path) -> ImportReport:
    """A file that cannot be read to its end is tried again, and reported again, the next time."""
    if not folder.is_dir():
        raise OczyError(f"{printable(str(folder))}: no such folder to watch")
    with suppress(NothingImported), changing_dataset(home, name) as dataset:
        job = _Import(dataset, {})
        read = [(path, digest) for path in job.logs_in(folder) if (digest := job.read_if_new(path))]
        gave_turns = job.store()
        done = [[digest] for path, digest in read if path in gave_turns]
        dataset.db.executemany("INSERT OR IGNORE INTO watched_files VALUES (?)", done)
        report = job.report()
        if not report.turns and name not in dataset_names(home):
            raise NothingImported(report, str(folder))  # so that no empty dataset is left
    for file, own in groupby(report.rejected, lambda each: each.file):
        for rejection in islice(own, _NOTICES_A_FILE):
            notice(str(rejection))
        if more := sum(1 for _ in own):
            notice(printable(f"{file}: {more:,} more rejected; `oczy import` on this file lists them"))
    for note in report.notes:
        notice(note)
    return report


class _Import:
    """Every file is read before any turn is stored, since a conversation's records may lie in several."""

    def __init__(
        self,
        dataset: Dataset,
        columns: Mapping[str, str],
        encoding: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        db = dataset.db
        self.columns = Columns(
            columns,
            db.execute("SELECT name, field FROM column_names ORDER BY rowid DESC"),
            db.execute("SELECT name, without_id FROM earlier_columns"),
            (name for (name,) in db.execute("SELECT name FROM signed_columns")),
        )
        self.writer = Writer(dataset, self.columns.settled)
        self._dataset, self._encoding = dataset, encoding
        self._assembler = Assembler(db, day_first)
        self._merger = Merger(dataset, self.writer)
        self._sources: list[tuple[Path, str]] = []  # by number: the file as given, and the log's name
        self._rejected: list[tuple[int, str, str]] = []
        self._readings: list[Reading] = []
        self._files = 0
        self._passed_over: list[str] = []
        self._notes: dict[str, None] = {}

    def logs_in(self, folder: Path) -> list[Path]:
        logs, others = files_in(folder)
        self._passed_over += map(str, others)
        return logs

    def read(self, path: Path) -> bool:
        """Whether all of it could be read."""
        self._files += 1
        outcomes = [self._read_source(path, each) for each in sources(path, self._passed_over.append)]
        return all(outcomes)

    def read_if_new(self, path: Path) -> str | None:
        """Its digest, if it was new and was read to its end."""
        rejected, readings, files = len(self._rejected), len(self._readings), self._files
        try:
            stamp, digest = _stamp(path), file_digest(path)
            if self._dataset.db.execute("SELECT 1 FROM watched_files WHERE digest = ?", [digest]).fetchone():
                return None
            with self._dataset.transaction():
                is_whole = self.read(path)
                # Nothing in a CSV file shows that its last row is whole, except that nobody adds to it.
                time.sleep(max(0, min(_SETTLING_SECONDS, stamp[0] + _SETTLING_SECONDS - time.time())))
                if _stamp(path) != stamp:
                    raise BadFile("still being written; left for the next time")
        except (BadFile, OSError) as error:
            self._files = files + 1
            del self._readings[readings:]
            self._sources.append((path, str(path)))
            self._rejected[rejected:] = [(len(self._sources) - 1, "whole file", _cause(error))]
            return None
        return digest if is_whole else None

    def store(self) -> set[Path]:
        """Returns the files that gave a turn."""
        merger, gave = self._merger, set[int]()
        for file, place, chat, files, fallback_id in self._assembler.assemble(merger.is_stored):
            before = self.writer.arrived + merger.forgotten
            if isinstance(chat, BadRecord):
                self._rejected.append((file, place, str(chat)))
            elif isinstance(chat, Row):
                merger.add_row(file, chat)
            else:
                merger.add(chat, partial(self._reject_turn, file, place), fallback_id)
            if self.writer.arrived + merger.forgotten > before:
                gave.update(files)
        signed = [[name] for name in self.columns.signed]
        self._dataset.db.executemany("INSERT OR IGNORE INTO signed_columns VALUES (?)", signed)
        return {self._sources[number][0] for number in gave}

    def _reject_turn(self, file: int, place: str, own: Place | str, cause: str) -> None:
        if isinstance(own, str):
            self._rejected.append((file, f"{place}, {own}" if own else place, cause))
        else:
            self._rejected.append((*own, cause))

    def _read_source(self, path: Path, source: Source) -> bool:
        number, (name, content, room) = len(self._sources), source
        self._sources.append((path, name))
        if isinstance(content, BadFile):
            self._rejected.append((number, content.place, str(content)))
            return False
        reader = FileReader(number, name, content, room, self.columns, self._encoding, self._assembler)
        fault: BadFile | OSError | None = None
        try:
            reader.read()
        except RefusedFile as error:
            self._assembler.drop_file(number)
            self._rejected.append((number, error.place, str(error)))
            return False
        except (BadFile, OSError) as error:
            fault = error
        self._rejected += [(number, *each) for each in reader.rejected]
        if fault:
            self._rejected.append((number, getattr(fault, "place", "whole file"), _cause(fault)))
        self._readings += reader.readings()
        self._notes |= dict.fromkeys(reader.notes())
        return not fault

    def report(self) -> ImportReport:
        kept, added, updated, regenerated = self.writer.counts()
        repeated = max(0, self.writer.arrived + self._assembler.repeated - kept.turns)
        rejected = sorted(self._rejected, key=lambda each: each[0])
        return ImportReport(
            self._dataset.name,
            **kept._asdict(),
            added=added,
            updated=updated,
            repeated=repeated,
            regenerated=regenerated,
            forgotten=self._merger.forgotten,
            files=self._files,
            formats=tuple(self._readings),
            rejected=tuple(Rejection(self._sources[file][1], *rest) for file, *rest in rejected),
            notes=tuple(map(printable, self._all_notes(repeated, regenerated))),
            total=self._dataset.counts(),
        )

    def _all_notes(self, repeated: int, regenerated: int) -> Iterator[str]:
        merger = self._merger
        yield from self._notes
        if self.columns.model_labels:
            yield "labels whose label_source is 'judge' are a model's, and were left out"
        for column, value in self._assembler.undated.items():
            yield f"{quoted(value)} in {quoted(column)} is no date; such records stay in file order"
        if repeated:
            yield f"{counted(repeated, 'turn')} came again within these files; each is kept once"
        if regenerated:
            yield f"{counted(regenerated, 'turn')} that another answer replaced: kept, marked regenerated"
        for kind, (noun, why) in _LEFT_OUT.items():
            if number := self._assembler.left_out[kind]:
                yield f"left out {counted(number, noun)} {why}"
        if merger.continued:
            yield (
                f"{counted(merger.continued, 'time')}, turns were added after the stored ones with their id, "
                "though no text links them; that is wrong if your files reuse ids"
            )
        if merger.leads:
            yield (
                "left out what the assistant said before any request in "
                f"{counted(merger.leads, 'conversation')}; if that is no greeting, import the earlier "
                "messages together with these"
            )
        if moved := merger.timeline.moved:
            yield f"{counted(moved, 'stored turn')} moved to a later position, to let older ones in"
        if merger.forgotten:
            yield f"skipped {counted(merger.forgotten, 'turn')} of forgotten conversations"
        if others := self._passed_over:
            yield f"passed over {counted(len(others), 'file')} not named like a log: {first_few(others, 5)}"


def _cause(error: BadFile | OSError) -> str:
    return f"cannot be read ({error.strerror})" if isinstance(error, OSError) else str(error)


def _stamp(path: Path) -> tuple[float, int]:
    status = path.stat()
    return status.st_mtime, status.st_size

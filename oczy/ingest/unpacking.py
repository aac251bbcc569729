"""From the paths that a user gives to open, unpacked files. Packing is told by content, not by name."""

import gzip
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple, TypeVar
from zipfile import BadZipFile, ZipFile, ZipInfo

from oczy.ingest import limits
from oczy.ingest.records import BadFile

P = TypeVar("P", bound=PurePath)

_LOG_SUFFIXES = {
    ".json",
    ".jsonl",
    ".ndjson",
    ".csv",
    ".tsv",
    ".parquet",
    ".pq",
    ".gz",
    ".zip",
    ".log",
    ".txt",
}
_PARTIAL_SUFFIXES = {".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp", ".swp"}
_EXPORT = re.compile(r"conversations([-_ ]\d+)?\.json", re.IGNORECASE)
_BESIDE_AN_EXPORT = re.compile(
    r"file[-_].*|(user|user_settings|message_feedback|model_comparisons|shared_conversations|group_chats"
    r"|shopping|sora|export_manifest|library_files)\.json"
)
_UNPACKING_ERRORS = (OSError, EOFError, ValueError, RuntimeError, BadZipFile, zlib.error, lzma.LZMAError)


class Source(NamedTuple):
    name: str  # for messages only
    content: IO[bytes] | BadFile  # seekable, and open until the next source is asked for
    room: int = 0  # the bytes that it may still unpack to


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The logs below a folder in reading order, and the other files, less hidden and unfinished ones."""

    def refuse(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise error
        unlisted.append(Path(error.filename))

    found: list[Path] = []
    unlisted: list[Path] = []
    for parent, _, names in os.walk(folder, onerror=refuse):
        found += [path.relative_to(folder) for name in names if (path := Path(parent, name)).is_file()]
    logs, others = _sorted_out(found)
    # A folder that cannot be listed fails to open as well, and so is reported like any unreadable file.
    return [folder / path for path in logs] + unlisted, [folder / path for path in others]


def _sorted_out(paths: Iterable[P]) -> tuple[list[P], list[P]]:
    def is_hidden(part: str) -> bool:
        partial_download = PurePath(part).suffix.lower() in _PARTIAL_SUFFIXES
        return partial_download or part.startswith((".", "~$", "__MACOSX")) or part.endswith("~")

    def is_log(path: P) -> bool:
        if path.parent in exports and _BESIDE_AN_EXPORT.fullmatch(path.name):
            return False
        return not _LOG_SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes)

    def day_2_before_day_10(path: P) -> list[str]:
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]

    shown = sorted((path for path in paths if not any(map(is_hidden, path.parts))), key=day_2_before_day_10)
    exports = {path.parent for path in shown if _EXPORT.fullmatch(path.name)}
    return [path for path in shown if is_log(path)], [path for path in shown if not is_log(path)]


def sources(path: Path, passed_over: Callable[[str], None]) -> Iterator[Source]:
    """The file itself, or each log that is packed in it."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if not file.seekable():  # a pipe
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            room = limits.unpacked_bytes(file.seek(0, os.SEEK_END))
            yield from _Unpacker(room, passed_over).sources(str(path), file, 0)
        except OSError as error:
            yield Source(str(path), BadFile(f"cannot be read ({error.strerror})"))


class _Unpacker:
    """Unpacks to a temporary file first, so that nothing is read from a member whose checksum fails."""

    def __init__(self, room: int, passed_over: Callable[[str], None]) -> None:
        self._room = room
        self._too_large = (
            f"unpacks to more than {room >> 20:,} MiB, the limit for its size; unpack it yourself"
        )
        self._passed_over = passed_over

    def sources(self, name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
        file.seek(0)
        magic = file.read(4)
        file.seek(0)
        is_zip = magic in (b"PK\x03\x04", b"PK\x05\x06")
        if not is_zip and not magic.startswith(b"\x1f\x8b"):
            yield Source(name, file, self._room)
        elif depth == limits.PACKING_DEPTH:
            yield Source(name, BadFile(f"packed more than the limit of {depth} times over"))
        elif is_zip:
            yield from self._members(name, file, depth)
        else:
            yield from self._unpacked(name, partial(gzip.open, file), depth)

    def _members(self, name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
        try:
            archive = ZipFile(file)
            members = self._logs_in(name, archive)
        except BadFile as error:
            yield Source(name, error)
            return
        except _UNPACKING_ERRORS as error:
            yield Source(name, BadFile(f"a damaged or unfinished zip ({error})"))
            return
        for member in members:
            if self._room < 0:
                return
            inner = f"{name}/{member.filename}"
            if member.flag_bits & 1:
                yield Source(inner, BadFile("locked with a password; unpack it yourself"))
            else:
                yield from self._unpacked(inner, partial(archive.open, member), depth)

    def _logs_in(self, name: str, archive: ZipFile) -> list[ZipInfo]:
        members: dict[PurePosixPath, list[ZipInfo]] = {}  # a zip can hold one name twice
        for member in archive.infolist():
            if not member.filename.endswith("/"):
                members.setdefault(PurePosixPath(member.filename.replace("\\", "/")), []).append(member)
        if PurePosixPath("[Content_Types].xml") in members or PurePosixPath("content.xml") in members:
            raise BadFile("a spreadsheet or a document; save it as CSV UTF-8")
        logs, others = _sorted_out(members)
        export = [path for path in logs if _EXPORT.fullmatch(path.name)]
        if export and any(path.name in ("chat.html", "user.json") for path in members):
            logs, others = export, []  # the rest is the account's data and uploads
        elif len(members) == 1 and others:
            logs, others = others, []
        for path in others:
            self._passed_over(f"{name}/{path}")
        if not logs:
            raise BadFile("the zip holds no JSON, JSONL, CSV or Parquet file")
        chosen = [member for path in logs for member in members[path]]
        if sum(member.file_size for member in chosen) > self._room:
            raise BadFile(self._too_large)
        return chosen

    def _unpacked(
        self, name: str, opener: Callable[[], AbstractContextManager[Any]], depth: int
    ) -> Iterator[Source]:
        with tempfile.TemporaryFile() as copy:
            try:
                with opener() as packed:
                    while self._room >= 0 and (chunk := packed.read(1 << 20)):
                        self._room -= copy.write(chunk)
            except _UNPACKING_ERRORS as error:
                yield Source(name, BadFile(f"cannot be unpacked: damaged or unfinished? ({error})"))
                return
            if self._room < 0:
                yield Source(name, BadFile(self._too_large))
            else:
                yield from self.sources(name, copy, depth + 1)

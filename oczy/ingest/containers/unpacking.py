"""From the paths that a user gives to open, unpacked files. Packing is told by content, not by name."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple, TypeVar
from zipfile import BadZipFile, ZipFile

from oczy.ingest import limits
from oczy.ingest.records import BadFile

P = TypeVar("P", bound=PurePath)
M = TypeVar("M")

_LOG_SUFFIXES = {
    *(".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm", ".log", ".txt"),
    *(".gz", ".bz2", ".xz", ".zip", ".tar", ".tgz"),
}
_PARTIAL_SUFFIXES = {".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp", ".temp", ".swp"}
_EXPORT = re.compile(r"conversations([-_ ]\d+)?\.json", re.IGNORECASE)
_BESIDE_AN_EXPORT = re.compile(
    r"file[-_].*|(users?|user_settings|message_feedback|model_comparisons|shared_conversations|group_chats"
    r"|shopping|sora|export_manifest|library_files|projects|memories)\.json"
)
_SIGNS_OF_AN_EXPORT = ("chat.html", "user.json", "users.json")
_COMPRESSED: dict[re.Pattern[bytes], Callable[[IO[bytes]], Any]] = {
    re.compile(rb"\x1f\x8b"): gzip.open,
    re.compile(rb"BZh[1-9]1AY&SY"): bz2.open,
    re.compile(rb"\xfd7zXZ\0"): lzma.open,
}
_TAR = re.compile(rb".{257}ustar(\0| {2}\0)", re.DOTALL)
_UNPACKING_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
)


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
        magic = file.read(512)
        file.seek(0)
        is_zip = magic.startswith((b"PK\x03\x04", b"PK\x05\x06"))
        opener = next((opener for sign, opener in _COMPRESSED.items() if sign.match(magic)), None)
        if not (is_zip or opener or _TAR.match(magic)):
            yield Source(name, file, self._room)
        elif depth == limits.PACKING_DEPTH:
            yield Source(name, BadFile(f"packed more than the limit of {depth} times over"))
        elif opener:
            yield from self._unpacked(name, partial(opener, file), depth)
        else:
            try:
                yield from (self._zipped if is_zip else self._tarred)(name, file, depth)
            except BadFile as error:
                yield Source(name, error)
            except _UNPACKING_ERRORS as error:
                yield Source(name, BadFile(f"a damaged or unfinished {'zip' if is_zip else 'tar'} ({error})"))

    def _zipped(self, name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
        archive = ZipFile(file)
        members = [(each.filename, each) for each in archive.infolist() if not each.is_dir()]
        names = {name for name, _ in members}
        is_workbook = "xl/workbook.xml" in names
        if not is_workbook and names & {"[Content_Types].xml", "content.xml"}:
            raise BadFile("a spreadsheet or a document, but not .xlsx; save it as that, or as CSV UTF-8")
        chosen = archive.infolist() if is_workbook else self._logs_among(name, members)
        if sum(member.file_size for member in chosen) > self._room:
            raise BadFile(self._too_large)
        if is_workbook:
            yield Source(name, file, self._room)
            return
        for member in chosen:
            if self._room < 0:
                return
            inner = f"{name}/{member.filename}"
            if member.flag_bits & 1:
                yield Source(inner, BadFile("locked with a password; unpack it yourself"))
            else:
                yield from self._unpacked(inner, partial(archive.open, member), depth)

    def _tarred(self, name: str, file: IO[bytes], depth: int) -> Iterator[Source]:
        """Its members are read where they lie. Only a sparse one is larger than the room that it takes."""
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        with tarfile.open(fileobj=file, mode="r:") as archive:
            members = list(islice(archive, limits.TAR_MEMBERS + 1))
            if len(members) > limits.TAR_MEMBERS:
                raise BadFile(
                    f"holds more than the limit of {limits.TAR_MEMBERS:,} files; unpack it yourself"
                )
            for link in (each for each in members if each.issym() or each.islnk()):
                self._passed_over(f"{name}/{link.name}")
            chosen = self._logs_among(name, [(each.name, each) for each in members if each.isfile()])
            self._room -= max(0, sum(member.size for member in chosen) - size)
            if self._room < 0:
                raise BadFile(self._too_large)
            for member in chosen:
                if self._room >= 0 and (content := archive.extractfile(member)):
                    yield from self.sources(f"{name}/{PurePosixPath(member.name)}", content, depth + 1)
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops there in silence
                raise BadFile("a damaged or unfinished tar", f"after {members[-1].name}")

    def _logs_among(self, name: str, listed: Iterable[tuple[str, M]]) -> list[M]:
        members: dict[PurePosixPath, list[M]] = {}  # an archive can hold one name twice
        for inner, member in listed:
            parts = inner.replace("\\", "/").split("/")
            members.setdefault(PurePosixPath(*(each for each in parts if each != "..")), []).append(member)
        logs, others = _sorted_out(members)
        export = [path for path in logs if _EXPORT.fullmatch(path.name)]
        if export and any(path.name in _SIGNS_OF_AN_EXPORT for path in members):
            logs, others = export, []  # the rest is the account's data and uploads
        elif len(members) == 1 and others:
            logs, others = others, []
        for path in others:
            self._passed_over(f"{name}/{path}")
        if not logs:
            raise BadFile("the archive holds no JSON, JSONL, CSV, Parquet or .xlsx file")
        return [member for path in logs for member in members[path]]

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

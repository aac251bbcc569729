"""The content-addressed store. An artifact is a folder that appears whole and never changes."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oczy import __version__
from oczy.progress import notice
from oczy.store.digests import digest, file_digest
from oczy.store.files import DamagedError, read_document, write_document

FORMAT = 1
_MANIFEST = "manifest.json"
_LIBRARIES = ("duckdb", "llama-cpp-python", "numpy", "polars", "pyarrow", "scikit-learn", "torch")


@dataclass(frozen=True)
class Artifact:
    folder: Path
    content: str  # a digest of its files, which is what later stages key on


def key_of(parts: dict[str, Any]) -> str:
    return digest(parts)[:24]


def open_artifact(folder: Path) -> Artifact:
    """Checks every file against the manifest."""
    files = read_document(folder / _MANIFEST, FORMAT).get("files")
    if not isinstance(files, dict):
        raise DamagedError(f"{folder / _MANIFEST}: lists no files")
    for name, expected in files.items():
        if not (folder / name).is_file() or file_digest(folder / name) != expected:
            raise DamagedError(f"{folder / name}: missing, or changed since it was written")
    return Artifact(folder, digest(files))


class Store:
    """Keeps artifacts as artifacts/STAGE/KEY/N, where N counts the different outputs of one key."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._damaged: set[Path] = set()

    def find(self, stage: str, key: str) -> Artifact | None:
        """The key's newest output, if that is whole."""
        newest = self._folder(stage, key, 0)
        if not newest.is_dir() or newest in self._damaged:
            return None
        try:
            return open_artifact(newest)
        except DamagedError as error:
            notice(f"{error}; {stage} will be built again")
            self._damaged.add(newest)
            return None

    @contextmanager
    def locked(self, stage: str, key: str) -> Iterator[None]:
        lock = FileLock(self._home / "locks" / f"{stage}-{key}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notice(f"Waiting for another run that is building {stage}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def build(self, stage: str, parts: dict[str, Any], fill: Callable[[Path], None]) -> Artifact:
        """Call it under `locked`. An output that equals the stored one is not stored again."""
        from oczy.store.parquet import count_rows

        key = key_of(parts)
        scratch = self._home / "tmp" / f"{stage}-{key}"
        if scratch.exists():  # left by a run that was killed
            shutil.rmtree(scratch)
        scratch.mkdir(parents=True)
        try:
            started = time.monotonic()
            fill(scratch)
            files = {path.name: file_digest(path) for path in sorted(scratch.iterdir())}
            stored = self.find(stage, key)
            if stored and stored.content == digest(files):
                return stored
            manifest = {
                "stage": stage,
                "key": key,
                "key_parts": parts,
                "files": files,
                "rows": count_rows(scratch),
                "libraries": {"oczy": __version__} | {name: version(name) for name in _LIBRARIES},
                "seconds": round(time.monotonic() - started, 3),
            }
            write_document(scratch / _MANIFEST, FORMAT, manifest)
            target = self._folder(stage, key, 1)
            target.parent.mkdir(parents=True, exist_ok=True)
            return Artifact(scratch.rename(target), digest(files))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _folder(self, stage: str, key: str, after_newest: int) -> Path:
        parent = self._home / "artifacts" / stage / key
        newest = max((int(path.name) for path in parent.glob("*") if path.name.isdigit()), default=0)
        return parent / str(newest + after_newest)

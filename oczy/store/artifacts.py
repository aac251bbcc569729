"""The content-addressed store. An artifact is a folder that appears whole and never changes."""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from oczy.core import __version__
from oczy.store.digests import digest, file_digest
from oczy.store.files import DamagedError, naming_a_full_disk, read_document, sync, write_document
from oczy.store.locks import locked
from oczy.store.shard_lists import shards_of

FORMAT = 1
MANIFEST = "manifest.json"
_LIBRARIES = ("duckdb", "llama-cpp-python", "numpy", "polars", "pyarrow", "scikit-learn", "torch")


@dataclass(frozen=True)
class Artifact:
    folder: Path
    content: str  # a digest of its files, which is what later stages key on


def key_of(parts: dict[str, Any]) -> str:
    return digest(parts)[:24]


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_document(folder / MANIFEST, FORMAT)
    if not isinstance(manifest.get("files"), dict):
        raise DamagedError(f"{folder / MANIFEST}: lists no files")
    return manifest


def open_artifact(folder: Path, *, reread: bool = False) -> Artifact:
    """Checks every file against the manifest. With `reread`, no remembered digest is trusted."""
    if not folder.is_dir():
        raise DamagedError(f"{folder}: missing")
    files = read_manifest(folder)["files"]
    for name, expected in files.items():
        if not (folder / name).is_file() or file_digest(folder / name, reread=reread) != expected:
            raise DamagedError(f"{folder / name}: missing, or changed since it was written")
    for shard in shards_of(folder):
        if not shard.is_file() or file_digest(shard, reread=reread) != shard.stem:
            raise DamagedError(f"{shard}: missing, or changed since it was written")
    return Artifact(folder, digest(files))


def reseal(folder: Path) -> Artifact:
    """Makes the manifest describe the files as they now are. Only erasure may change an artifact."""
    from oczy.store.parquet import count_rows

    files = {path.name: file_digest(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST}
    changes = {"files": files, "rows": count_rows(folder), "redacted": True}
    write_document(folder / MANIFEST, FORMAT, read_manifest(folder) | changes)
    return Artifact(folder, digest(files))


def stored_folders(home: Path) -> list[Path]:
    """Every artifact, whole or not."""
    found = (home / "artifacts").glob(f"*/{'[0-9a-f]' * 24}/*")
    return sorted(folder for folder in found if folder.name.isdecimal() and folder.is_dir())


class Store:
    """Keeps artifacts as artifacts/STAGE/KEY/N, where N counts the different outputs of one key."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def find(self, stage: str, key: str) -> Artifact | None:
        """The key's newest output. Raises `DamagedError` if that is not whole."""
        outputs = self._outputs(stage, key)
        if not outputs or read_manifest(outputs[-1]).get("redacted"):  # no longer what its key stands for
            return None
        return open_artifact(outputs[-1])

    def locked(self, stage: str, key: str) -> AbstractContextManager[None]:
        return locked(
            self._home, f"{stage}-{key}", waiting=f"Waiting for another run that is building {stage}"
        )

    def scratch(self, stage: str, key: str) -> Path:
        """Belongs to whoever holds the key's lock, as does this path with any suffix."""
        return self._home / "tmp" / f"{stage}-{key}"

    def build(self, stage: str, parts: dict[str, Any], fill: Callable[[Path], None]) -> Artifact:
        """Call it under `locked`. An output that equals the stored one is not stored again."""
        from oczy.store.parquet import count_rows

        key = key_of(parts)
        scratch = self.scratch(stage, key)
        if scratch.exists():  # left by a run that was killed
            shutil.rmtree(scratch)
        try:
            with naming_a_full_disk(scratch):
                scratch.mkdir(parents=True)
                started = time.monotonic()
                fill(scratch)
                files = {path.name: file_digest(sync(path)) for path in sorted(scratch.iterdir())}
                manifest = {
                    "stage": stage,
                    "key": key,
                    "key_parts": parts,
                    "files": files,
                    "rows": count_rows(scratch),
                    "libraries": {"oczy": __version__} | {name: version(name) for name in _LIBRARIES},
                    "seconds": round(time.monotonic() - started, 3),
                }
                write_document(scratch / MANIFEST, FORMAT, manifest)
                return Artifact(self._place(scratch, stage, key, files), digest(files))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _place(self, scratch: Path, stage: str, key: str, files: dict[str, str]) -> Path:
        """Mends the newest output if it was this one, which makes older runs whole; else goes beside it."""
        outputs = self._outputs(stage, key)
        if outputs and _was(outputs[-1], files):
            with suppress(DamagedError):
                return open_artifact(outputs[-1]).folder
            for name in (*files, MANIFEST):
                (scratch / name).replace(outputs[-1] / name)
            return outputs[-1]
        target = self._home / "artifacts" / stage / key / str(int(outputs[-1].name) + 1 if outputs else 1)
        target.parent.mkdir(parents=True, exist_ok=True)
        return scratch.rename(target)

    def _outputs(self, stage: str, key: str) -> list[Path]:
        found = (self._home / "artifacts" / stage / key).glob("*")
        return sorted((path for path in found if path.name.isdecimal()), key=lambda path: int(path.name))


def _was(folder: Path, files: dict[str, str]) -> bool:
    """Whether the folder held these files: by its manifest or, if that is lost, by what is left of them."""
    try:
        manifest = read_manifest(folder)
        return bool(manifest["files"] == files and not manifest.get("redacted"))
    except DamagedError:
        return all(file_digest(folder / name) == files[name] for name in files if (folder / name).is_file())

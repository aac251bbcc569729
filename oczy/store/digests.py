"""SHA-256 digests of values and files."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from oczy.core.errors import TransientError
from oczy.store.files import DamagedError, read_document, write_document

_FORMAT = 1
_BIG_BYTES = 1 << 20
_CLOCK_TICK_NS = 50_000_000


def cache_folder() -> Path:
    """Where converted models and remembered digests live. All of it can be made again."""
    return Path(os.environ.get("OCZY_CACHE") or user_cache_path("oczy")).expanduser()


def digest(value: object) -> str:
    """The digest of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def file_digest(path: Path, *, reread: bool = False) -> str:
    """The digest of a file's bytes. A big file's is remembered by its inode, size and change time."""
    status = path.stat()
    if status.st_size < _BIG_BYTES:
        return _read_digest(path)
    memo = cache_folder() / "digests" / f"{status.st_dev}-{status.st_ino}.json"
    stamp = [status.st_size, status.st_ctime_ns, status.st_mtime_ns]
    with suppress(DamagedError):
        remembered = read_document(memo, _FORMAT)
        if remembered["stamp"] == stamp and not reread:
            return str(remembered["sha256"])
    # A second write within one tick of the file system's clock would leave the stamp unchanged.
    settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
    sha256 = _read_digest(path)
    if settled:
        with suppress(TransientError, OSError):  # with nowhere to remember it, the file is read each time
            write_document(memo, _FORMAT, {"stamp": stamp, "sha256": sha256})
    return sha256


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

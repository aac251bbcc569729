"""Whole-or-nothing writes, and JSON documents that carry a format version."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oczy.core.errors import OczyError, TransientError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise TransientError(
            f"{path}: cannot write: {os.strerror(error.errno)}. What was finished is kept; "
            "make room (`oczy gc` may help) and run the command again"
        ) from error


def sync(path: Path) -> Path:
    """Waits until the file is on the disk. A network file system reports a full disk only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` if the block succeeds, and is removed if not."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with naming_a_full_disk(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            sync(scratch).replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_document(path: Path, version: int, content: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        text = json.dumps({"format": version, **content}, indent=1, ensure_ascii=False)
        scratch.write_text(text + "\n", encoding="utf-8")


class DamagedError(OczyError):
    """A stored file is missing or is not what was written."""


def read_document(path: Path, version: int, data: bytes | None = None) -> dict[str, Any]:
    """`data` is the document, if that is only a part of the file."""
    try:
        content: dict[str, Any] = json.loads(data or path.read_bytes())
        found = int(content.pop("format"))
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path}: missing or damaged ({error})") from error
    refuse_newer(path, found, version)
    return content


def refuse_newer(path: Path, found: int, known: int) -> None:
    if found > known:
        raise OczyError(f"{path}: format {found} is newer than this oczy reads ({known}); upgrade oczy")

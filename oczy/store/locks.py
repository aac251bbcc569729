"""Locks on a home. The system frees them when their process dies, so none is ever stale."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from oczy.core.progress import notice


def lock_file(home: Path, name: str) -> Path:
    return home / "locks" / f"{name}.lock"


def records_lock(home: Path) -> AbstractContextManager[None]:
    """Held briefly, by whatever changes a run's record or acts on all records. Wait for no lock inside it."""
    return locked(home, "records")


@contextmanager
def locked(home: Path, name: str, *, waiting: str | None = None) -> Iterator[None]:
    with locked_if_free(home, name) as free:
        if waiting and not free:
            notice(waiting)
        with nullcontext() if free else FileLock(lock_file(home, name)):
            yield


@contextmanager
def locked_if_free(home: Path, name: str) -> Iterator[bool]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock_file(home, name), blocking=False))
            free = True
        except Timeout:
            free = False
        yield free


def is_locked(home: Path, name: str) -> bool:
    if not lock_file(home, name).exists():
        return False
    try:
        with locked_if_free(home, name) as free:
            return not free
    except OSError:  # a reader without write access cannot tell
        return True

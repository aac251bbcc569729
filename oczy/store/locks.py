"""Locks on a home. The system frees them when their process dies, so none is ever stale."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from oczy.progress import notice


def lock_file(home: Path, name: str) -> Path:
    return home / "locks" / f"{name}.lock"


def records_lock(home: Path) -> AbstractContextManager[None]:
    """Held briefly, by whatever changes a run's record or acts on all records. Wait for no lock inside it."""
    return holding(home, "records")


@contextmanager
def holding(home: Path, name: str, *, waiting: str | None = None) -> Iterator[None]:
    lock = FileLock(lock_file(home, name))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting:
            notice(waiting)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def holding_if_free(home: Path, name: str) -> Iterator[bool]:
    lock = FileLock(lock_file(home, name))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def is_held(home: Path, name: str) -> bool:
    if not lock_file(home, name).exists():
        return False
    try:
        with holding_if_free(home, name) as free:
            return not free
    except OSError:  # a reader without write access cannot tell
        return True

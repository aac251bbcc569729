"""Progress and notices: on stderr, and to a watcher if there is one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol, TypeVar

from tqdm import tqdm

T = TypeVar("T")


class Watcher(Protocol):
    prints: bool  # it shows notices on the console itself

    def notice(self, message: str) -> None: ...

    def progress(self, title: str, done: float, total: int, unit: str) -> None: ...


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def bound(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


watched_by = partial(bound, _watcher)


def notice(message: str) -> None:
    if watcher := _watcher.get():
        watcher.notice(message)
    if not (watcher and watcher.prints):
        tqdm.write(message, file=sys.stderr)


@contextmanager
def progress_bar(title: str, total: int, unit: str) -> Iterator[Callable[[float], object]]:
    """A bar with rate and time left; yields the function that moves it. A log gets two lines a minute."""
    with tqdm(
        desc=title,
        total=total,
        unit=f" {unit}",
        file=sys.stderr,
        bar_format="{l_bar}{bar}| {n:.0f}/{total} [{elapsed}, {remaining} left, {rate_noinv_fmt}]",
        smoothing=0,
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() else 30,
    ) as bar:

        def advance(amount: float) -> None:
            bar.update(min(amount, total - bar.n))
            if watcher := _watcher.get():
                watcher.progress(title, bar.n, total, unit)

        advance(0)
        yield advance
        if total - bar.n < 1:  # shares of a total need not add up to it exactly
            advance(total)

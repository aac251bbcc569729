"""Progress and notices, all on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


def notice(message: str) -> None:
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
        yield lambda amount: bar.update(min(amount, total - bar.n))

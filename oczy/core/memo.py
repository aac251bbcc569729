"""A cache for a function that is much faster on many inputs at once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(Generic[K, V]):
    """It starts afresh when it holds more than `most` results."""

    def __init__(self, compute: Callable[[Sequence[K]], Iterable[V]], most: int) -> None:
        self._compute, self._most = compute, most
        self._known: dict[K, V] = {}

    def __call__(self, keys: Sequence[K]) -> list[V]:
        if len(self._known) > self._most:
            self._known.clear()
        if new := [key for key in dict.fromkeys(keys) if key not in self._known]:
            self._known |= zip(new, self._compute(new), strict=True)
        return [self._known[key] for key in keys]

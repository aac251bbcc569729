"""Grammars over bytes. A rule lists its options only when it is reached, so a huge repeat costs nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, TypeAlias


class Unsupported(ValueError):
    """A schema that is wrong, or that no grammar here can hold."""


class Rule(Protocol):
    """It must be hashable, and each option that it lists must have an end."""

    def options(self) -> Iterable["Option"]: ...


Node: TypeAlias = bytes | frozenset[int] | Rule  # these bytes; one of these bytes; one of its options
Option: TypeAlias = tuple[Node, ...]


class Choice:
    """Compared by identity and filled in later, so that it may refer to itself."""

    def __init__(self, *options: Option) -> None:
        self.listed = list(options)

    def options(self) -> Iterable[Option]:
        return self.listed


class Repeat(NamedTuple):
    item: Node
    least: int = 0
    most: int | None = None

    def options(self) -> Iterator[Option]:
        if not self.least:
            yield ()
        if self.most != 0:
            yield self.item, Repeat(self.item, max(self.least - 1, 0), self.most and self.most - 1)


class Words(NamedTuple):
    """One of these, as a prefix tree."""

    words: frozenset[bytes]

    def options(self) -> Iterator[Option]:
        rests = defaultdict(set)
        for word in self.words:
            rests[word[:1]].add(word[1:])
        for first, rest in sorted(rests.items()):
            yield (first, Words(frozenset(rest))) if first else ()


SPACE = Choice((), (b" ",), (b"\n", Repeat(frozenset(b" \t"), 0, 20)))  # bounded, so that small models finish
DIGIT = frozenset(b"0123456789")

"""What a memory holds and gives back, and what a way of finding facts must do."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from operator import add
from typing import Literal, NamedTuple, Protocol

from oczy.core.words import content_words, words
from oczy.store.arrays import Arrays

RECALL_STRENGTH = 0.5  # a note must be stronger than this to be recalled

Source = Literal["summary", "trace", "snippet"]
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]{2,}")  # Japanese and Chinese
_FRAMING = frozenset(["who", "where", "when", "why", "how", "not", "before", "after"])
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|\b\w*\d\w*")


class Fact(NamedTuple):
    id: int  # a later fact has a higher one
    request: str
    note: str
    strength: float


class Recall(NamedTuple):
    fact: int
    text: str
    match: float
    source: Source
    request: str | None  # what the user had asked when they said it; a snippet stands alone


class Finder(Protocol):
    """Files recallable facts, and says how well each fits a request."""

    keeps: str  # names what `learned` gives, in saved files

    def add(self, fact: Fact) -> None: ...

    def remove(self, fact: Fact) -> None: ...

    def scores(self, cue: str, skip: Collection[int] = ()) -> dict[int, float]:
        """By id, of the facts that fit at all. Changes nothing, so a probe leaves no trace."""

    def learned(self) -> Arrays:
        """What cannot be derived from the facts' text."""

    def restore(self, facts: Sequence[Fact], learned: Arrays) -> None:
        """Into an empty finder."""


@lru_cache(maxsize=1 << 14)
def key_words(text: str) -> frozenset[str]:
    """Of a script that is written without spaces, each pair of characters counts as a word."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(map(add, run[0], run[0][1:]))} ", text)
    return content_words(spaced) or frozenset(words(spaced))


@lru_cache(maxsize=1 << 14)
def framing(text: str) -> frozenset[str]:
    """The small words that make another question of the same key words."""
    return _FRAMING.intersection(words(text))


@lru_cache(maxsize=1 << 14)
def names(text: str) -> frozenset[str]:
    """The words that have a capital in mid-sentence, or a digit."""
    return content_words(" ".join(_NAME.findall(text)))


def without(text: str, stems: frozenset[str]) -> str:
    """What rivals have in common would only drown out what tells them apart."""
    return " ".join(word for word in text.split() if not content_words(word) & stems)

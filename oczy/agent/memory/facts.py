"""The finders' side of a memory: a note as they file it, what they must do, and its key words."""

import re
from functools import lru_cache
from operator import add
from typing import NamedTuple, Protocol

from oczy.core.words import content_words, words

_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]{2,}")  # Japanese and Chinese


class Fact(NamedTuple):
    id: int  # a later fact has a higher one
    request: str
    note: str
    strength: float


class Finder(Protocol):
    """Files recallable facts, and says how well each fits a request."""

    def add(self, fact: Fact) -> None: ...

    def remove(self, fact: Fact) -> None: ...

    def scores(self, cue: str) -> dict[int, float]:
        """By id, of the facts that fit at all. Changes nothing, so a probe leaves no trace."""


@lru_cache(maxsize=1 << 14)
def key_words(text: str) -> frozenset[str]:
    """Of a script that is written without spaces, each pair of characters counts as a word."""
    spaced = _UNSPACED.sub(lambda run: f" {' '.join(map(add, run[0], run[0][1:]))} ", text)
    return content_words(spaced) or frozenset(words(spaced))


def without(text: str, stems: frozenset[str]) -> str:
    """What rivals have in common would only drown out what tells them apart."""
    return " ".join(word for word in text.split() if not content_words(word) & stems)

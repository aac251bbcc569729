"""Finds the few passages that a text may be about, by meaning and by words together."""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from oczy.agent.memory.facts import key_words
from oczy.agent.memory.notes import Passage
from oczy.model.calls import Vector

_WORDS_WEIGHT = 0.5  # of the share of the text's words that a passage has, beside their cosine
_FLOOR = 0.35
_MARGIN = 0.35  # below the best score


class Search:
    """Each of a passage's keys is a row."""

    def __init__(self) -> None:
        self._passages: list[Passage] = []
        self._vectors = np.zeros((0, 0), np.float32)  # with room to grow
        self._rows_of: dict[int, list[int]] = defaultdict(list)  # by note
        self._rows_with: dict[str, array[int]] = defaultdict(partial(array, "q"))  # by word
        self._removed: list[int] = []

    def __len__(self) -> int:
        return len(self._passages) - len(self._removed)

    def add(self, passages: Sequence[Passage], vectors: Vector) -> None:
        """`vectors` has a row for each key of each passage."""
        first, needed = len(self._passages), len(self._passages) + len(vectors)
        if needed > len(self._vectors):
            self._vectors = np.resize(self._vectors, (2 * needed, vectors.shape[1]))
        self._vectors[first:needed] = vectors
        for row, passage in enumerate((each for each in passages for _ in each.keys), first):
            self._passages.append(passage)
            self._rows_of[passage.note].append(row)
            for word in key_words(passage.keys[-1]):
                self._rows_with[word].append(row)

    def remove(self, note: int) -> None:
        self._removed += self._rows_of.pop(note, ())

    def nearest(self, text: str, vector: Vector, most: int) -> dict[Passage, float]:
        """With their scores, best first; of equals, the later."""
        if not len(self):
            return {}
        # Not BLAS, whose idle threads would spin on the cores that the matcher needs next.
        scores = np.einsum(
            "ij,j", self._vectors[: len(self._passages)], vector
        ) + _WORDS_WEIGHT * self._shares(text)
        scores = scores.round(4)  # a product's last digits depend on the row's place in the matrix
        scores[self._removed] = -np.inf
        near = np.flatnonzero(scores >= max(_FLOOR, scores.max() - _MARGIN))
        found: dict[Passage, float] = {}
        for row in near[np.lexsort([-near, -scores[near]])]:
            if len(found) == most:
                break
            found.setdefault(self._passages[row], float(scores[row]))
        return found

    def _shares(self, text: str) -> Vector:
        """A word counts by its rarity."""
        live = np.ones(len(self._passages), bool)
        live[self._removed] = False
        shares, total = np.zeros(len(live), np.float32), 0.0
        for word in sorted(key_words(text)):
            rows = np.array(self._rows_with.get(word, ()), np.int64)
            rarity = math.log((len(self) + 2) / (live[rows].sum() + 1))
            shares[rows] += rarity
            total += rarity
        return shares / (total or 1)

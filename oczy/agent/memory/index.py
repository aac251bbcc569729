"""A differentiable fact index: a query q scores the facts as q (F + AB)^T."""

import numpy as np

from oczy.agent.embedding import Embedder, unit
from oczy.agent.memory.facts import Fact, Finder
from oczy.agent.memory.insertion import hinge_row, keeps_rows
from oczy.core.settings import IndexSettings
from oczy.model.calls import Vector
from oczy.store.arrays import Arrays

_ADAPTER_STEPS = 3
_ADAPTER_SHARES = (1.0, 0.5, 0.0)
_LEARNING_RATE = 0.15
_TEMPERATURE = 0.1
_PER_ROW = ("ids", "strengths", "queries", "rows", "a")


class FactIndex:
    """A row of F is a fact, of unit length, and never changes. Its query is the request that taught it."""

    def __init__(self, min_match: float, embedder: Embedder, settings: IndexSettings) -> None:
        self._min_match, self._embedder, self._settings = min_match, embedder, settings
        self.parts: Arrays = {}  # `_PER_ROW`, and "b": [rank, width]. The first fact tells the width.

    def add(self, fact: Fact) -> None:
        query, row = self._embedder.keys([fact.request, f"{fact.request} {fact.note}"])
        parts = self.parts = self.parts or self._empty(len(query))
        if len(parts["ids"]) >= self._settings.rows:
            self._drop(int(np.lexsort([parts["ids"], parts["strengths"]])[0]))
        if self._settings.insertion == "hinge":
            row = self._make_room(query, row)
        new = (fact.id, fact.strength, query, row, np.zeros(len(parts["b"])))
        for name, value in zip(_PER_ROW, new, strict=True):
            parts[name] = np.concatenate([parts[name], np.array([value], parts[name].dtype)])
        if self._settings.adapter:
            self._adapt(fact.strength)

    def remove(self, fact: Fact) -> None:
        for row in np.flatnonzero(self.parts["ids"] == fact.id):  # none, if it lost its row to a newer fact
            self._drop(int(row))

    def scores(self, cue: str) -> dict[int, float]:
        scores = self.all_scores(cue).items()
        return {each: score for each, score in scores if score >= self._min_match}

    def all_scores(self, cue: str) -> dict[int, float]:
        parts = self.parts
        if not len(parts.get("ids", ())):
            return {}
        (query,) = self._embedder.keys([cue])
        scores = parts["rows"] @ query + parts["a"] @ (parts["b"] @ query)
        return dict(zip(parts["ids"].tolist(), scores.tolist(), strict=True))

    def _empty(self, width: int) -> Arrays:
        """A starts at zero, so the adapter changes nothing until it has learned."""
        rank = self._settings.rank
        return {
            "ids": np.zeros(0, np.int64),
            "strengths": np.zeros(0),
            "queries": np.zeros((0, width), np.float32),
            "rows": np.zeros((0, width), np.float32),
            "a": np.zeros((0, rank), np.float32),
            "b": unit(np.random.default_rng(0).standard_normal((rank, width), np.float32)),
        }

    def _drop(self, row: int) -> None:
        for name in _PER_ROW:
            self.parts[name] = np.delete(self.parts[name], row, axis=0)

    def _make_room(self, query: Vector, start: Vector) -> Vector:
        """The adapter can lift old rows out of a unit row's reach, and is then scaled back.

        That costs no query its row, since each finds it both with the adapter and without.
        """
        queries, rows, a, b = (self.parts[name] for name in ("queries", "rows", "a", "b"))
        misses = []
        for share in _ADAPTER_SHARES:
            row, fits = hinge_row(query, start, queries, [rows, rows + (share * a) @ b])
            if fits:
                self.parts["a"] = share * a
                return row
            misses.append(row)
        return misses[0]

    def _adapt(self, plasticity: float) -> None:
        """Descends the newest query's cross-entropy, but takes no step that costs any query its row."""
        queries, a, b = (self.parts[name] for name in ("queries", "a", "b"))
        frozen = queries @ self.parts["rows"].T
        scores = frozen + queries @ b.T @ a.T
        for _ in range(_ADAPTER_STEPS):
            errors = np.exp((scores[-1] - scores[-1].max()) / _TEMPERATURE)
            errors /= errors.sum()
            errors[-1] -= 1
            errors *= _LEARNING_RATE * plasticity / _TEMPERATURE
            a, b = a - np.outer(errors, b @ queries[-1]), b - np.outer(errors @ a, queries[-1])
            before, scores = scores, frozen + queries @ b.T @ a.T
            if not keeps_rows(before, scores):
                return
            self.parts |= {"a": a, "b": b}


class WithIndex:
    """Another finder, with the index's score added to each of its own."""

    def __init__(self, first: Finder, index: FactIndex, weight: float) -> None:
        self._first, self._index, self._weight = first, index, weight

    def add(self, fact: Fact) -> None:
        self._first.add(fact)
        self._index.add(fact)

    def remove(self, fact: Fact) -> None:
        self._first.remove(fact)
        self._index.remove(fact)

    def scores(self, cue: str) -> dict[int, float]:
        own = self._first.scores(cue)
        added = self._index.all_scores(cue) if own else {}
        return {each: score + self._weight * added.get(each, 0) for each, score in own.items()}

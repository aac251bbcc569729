"""Term-set retrieval, after TSGen: a fact is a set of weighted terms, matched in any order."""

import math
from collections import defaultdict

from oczy.agent.memory.facts import Fact, key_words

_MOST_TERMS = 12
_STEPS = 3
_LEARNING_RATE = 0.3
_TEMPERATURE = 0.2
_IN_REQUEST, _IN_NOTE = 1.0, 0.5  # a term starts with the sum of those that apply


class TermSets:
    """A fact's weights have unit length. They are learned so that each fact's own words find it first."""

    def __init__(self, min_match: float) -> None:
        self._min_match = min_match
        self._facts: dict[int, Fact] = {}
        self.weights: dict[int, dict[str, float]] = {}
        self._holders: dict[str, set[int]] = defaultdict(set)

    def add(self, fact: Fact) -> None:
        self._facts[fact.id], self.weights[fact.id] = fact, _first_weights(fact)
        for term in self.weights[fact.id]:
            self._holders[term].add(fact.id)
        # The facts that this one could be taken for must learn to tell themselves from it, too.
        neighbours = [self._facts[each] for each in self.scores(fact.request) if each != fact.id]
        for _ in range(_STEPS):
            for each in (fact, *neighbours):
                self._learn(each.id, key_words(each.request), _LEARNING_RATE * fact.strength)
            self._learn(fact.id, key_words(fact.note), _LEARNING_RATE * fact.strength)

    def remove(self, fact: Fact) -> None:
        del self._facts[fact.id]
        for term in self.weights.pop(fact.id):
            self._holders[term].discard(fact.id)

    def scores(self, cue: str) -> dict[int, float]:
        scores = self._match(key_words(cue)).items()
        return {each: score for each, score in scores if score >= self._min_match}

    def _match(self, query: frozenset[str]) -> dict[int, float]:
        holders = sorted({each for term in query for each in self._holders.get(term, ())})
        return {
            each: sum(w for term, w in self.weights[each].items() if term in query) / math.sqrt(len(query))
            for each in holders
        }

    def _learn(self, target: int, query: frozenset[str], rate: float) -> None:
        """One step down a query's contrastive loss, in the weights' logarithms, so they stay positive."""
        odds = {each: math.exp(score / _TEMPERATURE) for each, score in self._match(query).items()}
        total = sum(odds.values())
        for each, chance in odds.items():
            push = rate * ((each == target) - chance / total) / _TEMPERATURE / math.sqrt(len(query))
            weights = self.weights[each].items()
            self.weights[each] = _unit(
                {term: w * math.exp(push * w * (term in query)) for term, w in weights}
            )


def _first_weights(fact: Fact) -> dict[str, float]:
    asked, said = key_words(fact.request), key_words(fact.note)
    weights = {term: _IN_REQUEST * (term in asked) + _IN_NOTE * (term in said) for term in asked | said}
    kept = sorted(weights, key=lambda term: (-weights[term], term))[:_MOST_TERMS]
    return _unit({term: weights[term] for term in kept})


def _unit(weights: dict[str, float]) -> dict[str, float]:
    length = math.hypot(*weights.values())
    return {term: weight / length for term, weight in weights.items()}

"""Finds a fact by the words of the request that it answered."""

import math
from collections import defaultdict

from oczy.agent.memory.facts import Fact, key_words
from oczy.core.words import content_words

_ECHO_WEIGHT = 2.0  # a word of the request that the reply repeats is likely what the note is about
_CONTEXT_BONUS = 0.1  # for each further word of the note that a request shares: it tells senses apart
_IMAGINED_FACTS = 32  # or a memory's first few facts would make each of their own words look common


class Keywords:
    """TF-IDF cosine, with each word's rarity taken from the facts that it holds."""

    def __init__(self, min_match: float) -> None:
        self._min_match = min_match
        self.facts: dict[int, Fact] = {}
        self._keyed_by: dict[str, set[int]] = defaultdict(set)

    def add(self, fact: Fact) -> None:
        self.facts[fact.id] = fact
        for word in key_words(fact.request):
            self._keyed_by[word].add(fact.id)

    def remove(self, fact: Fact) -> None:
        del self.facts[fact.id]
        for word in key_words(fact.request):
            self._keyed_by[word].discard(fact.id)

    def scores(self, cue: str) -> dict[int, float]:
        # Sorted, so that sums come out the same in every process.
        asked = {word: self._rarity(word) for word in sorted(key_words(cue))}
        candidates = sorted({each for word in asked for each in self._keyed_by.get(word, ())})
        matches = {each: self._match(asked, self.facts[each]) for each in candidates}
        return {each: match for each, match in matches.items() if match >= self._min_match}

    def _match(self, asked: dict[str, float], fact: Fact) -> float:
        said = content_words(fact.note)
        key = {
            word: self._rarity(word) * (_ECHO_WEIGHT if word in said else 1)
            for word in sorted(key_words(fact.request))
        }
        dot = sum(weight * asked.get(word, 0) for word, weight in key.items())
        cosine = dot / (math.hypot(*key.values()) * math.hypot(*asked.values()))
        return min(1.0, cosine + _CONTEXT_BONUS * len((asked.keys() & said) - key.keys()))

    def _rarity(self, word: str) -> float:
        return math.log((len(self.facts) + _IMAGINED_FACTS) / (len(self._keyed_by.get(word, ())) + 1))

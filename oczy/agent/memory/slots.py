"""Scope slots: each context in which a word was taught is a slot, and a request's own context picks one."""

from oczy.agent.embedding import Embedder
from oczy.agent.memory.facts import without
from oczy.agent.memory.keywords import Keywords
from oczy.core.words import content_words

_RIVAL_SHARE = 0.5  # of the best match by words, above which a slot is a rival
_MOST_RIVALS = 4
_CONTEXT_WEIGHT = 2.0


class Slots(Keywords):
    """Words say which slots a request may be about. Only where they leave rivals is the model asked."""

    def __init__(self, min_match: float, embedder: Embedder) -> None:
        super().__init__(min_match)
        self._embedder = embedder

    def scores(self, cue: str) -> dict[int, float]:
        by_words = super().scores(cue)
        ranked = sorted(by_words, key=lambda each: (by_words[each], each), reverse=True)[:_MOST_RIVALS]
        rivals = [self.facts[each] for each in ranked if by_words[each] >= _RIVAL_SHARE * by_words[ranked[0]]]
        if len(rivals) < 2:
            return {fact.id: by_words[fact.id] for fact in rivals}
        ambiguous = content_words(cue).intersection(*(content_words(fact.request) for fact in rivals))
        texts = [cue, *(f"{fact.request} {fact.note}" for fact in rivals)]
        asked, *contexts = self._embedder.keys([without(text, ambiguous) for text in texts])
        nearness = [float(asked @ context) for context in contexts]
        # The nearest context costs nothing, so a match means the same with rivals as without.
        return {
            fact.id: by_words[fact.id] + _CONTEXT_WEIGHT * (near - max(nearness))
            for fact, near in zip(rivals, nearness, strict=True)
        }

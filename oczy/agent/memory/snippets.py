"""Picks the sentence of a long reply that a request is about: by its words first, and then by meaning."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from oczy.agent.embedding import Embedder
from oczy.agent.memory.facts import key_words, without
from oczy.core.words import content_words

_AS_GOOD = 0.8  # of the best match
_MOST_RIVALS = 12
_FULL_LENGTH = 6  # letters; a shorter stem tends to be a common word, and counts for less
_TOPIC_LENGTH = 4
_SAME_TOPIC = 0.2  # cosine


class Passage(NamedTuple):
    trace: int
    text: str


def snippet(
    cue: str, passages: Sequence[Passage], min_match: float, embedder: Embedder
) -> tuple[Passage | None, float]:
    """With its match: the share of the cue's words that it holds, by weight. Passages come oldest first."""
    asked = key_words(cue)
    hits = [asked & key_words(passage.text) for passage in passages]
    holders = Counter(word for hit in hits for word in hit)
    weights = {
        word: math.log((len(passages) + 2) / max(holders[word], 1)) * min(len(word), _FULL_LENGTH)
        for word in sorted(asked)
    }

    def share(held: frozenset[str]) -> float:
        return sum(weight for word, weight in weights.items() if word in held) / sum(weights.values())

    # In a long text, any one word turns up by chance.
    matches = {at: share(hit) for at, hit in enumerate(hits) if hit and len(hit) >= min(2, len(asked))}
    best = max(matches.values(), default=0.0)
    if not matches or best < min_match:
        return None, 0.0
    rivals = [at for at in matches if matches[at] >= _AS_GOOD * best][-_MOST_RIVALS:]
    common = asked.intersection(*(hits[at] for at in rivals))
    if len(rivals) == 1 or share(common) >= _AS_GOOD:  # they all answer it, so the latest counts
        return passages[rivals[-1]], matches[rivals[-1]]
    texts = [without(passages[at].text, common) for at in rivals]
    chosen = rivals[_nearest(without(cue, common), texts, embedder)]
    return passages[chosen], matches[chosen]


def _nearest(cue: str, texts: Sequence[str], embedder: Embedder) -> int:
    """The text that is nearest in meaning or, if a later one is on the same topic, that one."""
    meant, *said = embedder.keys([cue, *texts])
    nearest = max(range(len(texts)), key=lambda at: (float(meant @ said[at]), at))
    topic = {word for word in content_words(texts[nearest]) if len(word) >= _TOPIC_LENGTH}
    return max(
        at
        for at, text in enumerate(texts)
        if at == nearest or (topic & content_words(text) and said[at] @ said[nearest] > _SAME_TOPIC)
    )

"""Long replies, sentence by sentence, and their gist."""

import math
import re
from collections import Counter
from functools import lru_cache

from oczy.agent.memory.facts import key_words

_SHORT_WORDS = 48  # a reply up to this long is one note; the gist of a longer one is cut to it
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<!\s)\s*\n\s*")


def is_long(text: str) -> bool:
    return len(sentences(text)) > 1 and len(text.split(maxsplit=_SHORT_WORDS)) > _SHORT_WORDS


@lru_cache(maxsize=1024)
def sentences(text: str) -> tuple[str, ...]:
    """One that runs on is cut into overlapping stretches, so that any part of it can be recalled."""
    found: list[str] = []
    for sentence in filter(None, _SENTENCE_END.split(text.strip())):
        own, step = sentence.split(), _SHORT_WORDS // 2
        starts = range(0, len(own) - step, step)
        found += (
            [" ".join(own[at : at + _SHORT_WORDS]) for at in starts]
            if len(own) > _SHORT_WORDS
            else [sentence]
        )
    return tuple(found)


def gist(request: str, reply: str) -> str:
    """The sentences that share most with the request, and then with the rest of the reply."""
    if not is_long(reply):
        return reply
    parts, asked = list(dict.fromkeys(sentences(reply))), key_words(request)
    uses = Counter(word for part in parts for word in key_words(part))

    def salience(part: str) -> tuple[int, float]:
        own = sorted(key_words(part))
        return len(asked.intersection(own)), sum(math.log(uses[word]) for word in own) / (len(own) or 1)

    kept, room = set(), _SHORT_WORDS
    for part in sorted(parts, key=salience, reverse=True):
        if len(part.split()) <= room:
            kept.add(part)
            room -= len(part.split())
    return " ".join(part for part in parts if part in kept)

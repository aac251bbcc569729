"""Names a group of corrections with the words that are common in it and rare in the others."""

import math
from collections import Counter
from collections.abc import Sequence

from oczy.core.display import shortened
from oczy.core.words import content_words, words

_WORDS_A_NAME = 3
_LONGEST_WORD = 24
_CHARACTERS_READ = 600
# How people ask and object, whatever the subject.
_OF_ANY_CHAT = content_words("""
actually ai already always answer apologies apologize ask asked assistant cant certainly confusion didnt
doesnt dont else even every get give go going got help here's im incorrect instead isnt know language like
look make mean meant model much need never nothing ok okay one only quite really right said same say see show
sorry still sure tell thanks thats thing think told try use used want way whats wont work write wrong yeah
""")


class Namer:
    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        """Each correction has several texts. A word counts once for each, and the first wins ties."""
        self._texts = texts
        self._spelling: dict[str, Counter[str]] = {}
        self._stems = [Counter(stem for text in own for stem in self._stems_of(text)) for own in texts]
        self._overall = Counter(stem for stems in self._stems for stem in stems)

    def name(self, rows: Sequence[int]) -> str:
        counts = Counter(stem for row in rows for stem in self._stems[row].elements())
        spread = Counter(stem for row in rows for stem in self._stems[row])
        shared = [stem for stem in counts if spread[stem] > 1] or list(counts)

        def weight(stem: str) -> float:
            return counts[stem] * math.log(1 + len(self._stems) / self._overall[stem])

        best = sorted(shared, key=weight, reverse=True)[:_WORDS_A_NAME]
        named = ", ".join(self._spelling[stem].most_common(1)[0][0] for stem in best)
        return named or shortened(" ".join(" ".join(self._texts[rows[0]]).split()), 2 * _LONGEST_WORD)

    def _stems_of(self, text: str) -> list[str]:
        found: dict[str, None] = {}
        for word in words(text[:_CHARACTERS_READ]):
            if 1 < len(word) <= _LONGEST_WORD and not word.isdigit():
                for stem in content_words(word) - _OF_ANY_CHAT:
                    self._spelling.setdefault(stem, Counter())[word] += 1
                    found[stem] = None
        return list(found)

"""Splitting text into words, for the grader, the memory and the critic alike."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_stem = lru_cache(maxsize=1 << 16)(snowballstemmer.stemmer("english").stemWord)
_FUNCTION_WORDS = """
a about after again all also am an and any are aren't as at be been before being both but by can can't could
did didn't do does doesn't don't each for from had has have he her here him his how i i'd i'll i'm i've if in
into is isn't it its just let me my no nor not now of off on onto or our out over please shall she should so
some than that the their them then there these they they're this those to too under until up us very was
wasn't we we'll we're we've were what when where whether which while who whom whose why will with won't
would yes yet you you'll you're you've your
"""
_SKIPPED = frozenset(_FUNCTION_WORDS.split())


def words(text: str) -> list[str]:
    """Lower-case words in order, without punctuation or a possessive 's."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return [word.removesuffix("'s") for word in _WORD.findall(folded)]


@lru_cache(maxsize=1 << 16)
def content_words(text: str) -> frozenset[str]:
    """The stems of the words that carry meaning, so that 'the boats' and 'boat' agree."""
    return frozenset(_stem(word) for word in words(text) if word not in _SKIPPED)

"""Correction markers: the keyword test, and their removal from a reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from oczy.core.words import words

_SENTENCE_END = ".!?"
_NEGATING = frozenset({"not", "rather", "instead", "never"})


@dataclass(frozen=True)
class Stripped:
    text: str
    label_lost: bool  # a word of the taught label went with a marker
    meaning_turned: bool  # a negation or a contrast went from the middle of a clause, or nothing is left
    still_fires: bool  # the keyword test matches inside a word: "piano, " holds "no, "


def has_marker(reply: str, markers: Sequence[str]) -> bool:
    folded = reply.lower()
    return any(marker.lower() in folded for marker in markers)


def strip_markers(reply: str, markers: Sequence[str], label: str = "") -> Stripped:
    pattern = _pattern(tuple(markers))
    text, turned = reply, False
    # One at a time, since closing a gap can bring a new marker together.
    while found := pattern.search(text):
        before, after = text[: found.start()], text[found.end() :]
        negating = not _NEGATING.isdisjoint(words(found[0]))
        turned |= negating or (before.rstrip()[-1:].isalnum() and words(found[0]) in (["no"], ["wrong"]))
        text = _join(before, after, capital=found[0][0].isupper())
    return Stripped(
        text=text,
        label_lost=bool(set(words(label)) & set(words(reply)) - set(words(text))),
        meaning_turned=turned or (text != reply and not words(text)),
        still_fires=has_marker(text, markers),
    )


def without_opening_marker(text: str, markers: Sequence[str]) -> str:
    """Only an interjection goes, such as "No, ": a marker that its own punctuation sets off."""
    found = _pattern(tuple(markers)).match(text)
    if not found or found[0].rstrip()[-1].isalnum():
        return text
    return _join("", text[found.end() :], capital=False) or text


@cache
def _pattern(markers: tuple[str, ...]) -> re.Pattern[str]:
    def bounded(marker: str) -> str:
        start = r"(?<!\w)" if marker[0].isalnum() else ""
        end = r"(?!\w)" if marker[-1].isalnum() else ""
        return start + re.escape(marker).replace(r"\ ", r"\s+") + end

    return re.compile("|".join(map(bounded, sorted(markers, key=len, reverse=True))), re.IGNORECASE)


def _join(before: str, after: str, *, capital: bool) -> str:
    """Closes the gap that a marker left, so that no stray punctuation gives it away."""
    before, after = before.rstrip(), after.lstrip()
    if not before or before[-1] in _SENTENCE_END:
        after = after.lstrip(f"{_SENTENCE_END},;:\u2013\u2014 ")
        if capital:
            after = after[:1].upper() + after[1:]
    elif not after or after[0] in f"{_SENTENCE_END},;:":
        return before.rstrip(",;:\u2013\u2014 ") + after
    return f"{before} {after}".strip()

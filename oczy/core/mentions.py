"""Finds a value in an answer, and says whether the answer commits to it: by English grammar alone."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from oczy.core.words import content_words

Span = tuple[int, int]  # of tokens, without the last


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, where each character is a token
_LETTER = rf"[^\W\d_{_UNSPACED}]"
# A number keeps its sign and inner marks, and a name its "++" or "#", so that 1.5 is not 5, nor C# C.
_TOKEN = re.compile(
    r"(?:(?<![\w.)-])[-.])?\d+(?:[.:]\d+)*"
    rf"|{_LETTER}+(?:'{_LETTER}+)*(?:\+\+|#)?|[{_UNSPACED}]"
    r"|[,;:](?!\d)|[.!?](?!\w)|[\n()|\u2014]|(?<= )/(?= )"
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_DASH = re.compile(r"(?<= )(?:--?|\u2013)(?= )")
_BULLET = re.compile(r"^[ \t]*(?:[-*\u2022]|\d+[.)]|[a-zA-Z]\))[ \t]+(.*)", re.MULTILINE)

_MARKS = frozenset(".!?\n,;:()|/\u2014")
_CLAUSE_ENDS = _MARKS | _set("and but because so although though however")
_SUBORDINATORS = _set("if as since unless when while where which that")
_ALTERNATIVES = _set("or vs versus /")
_SEPARATORS = _ALTERNATIVES | {",", ";", "?", "|", "\n", "and"}
_ARTICLES = _set("a an the")
_COPULAS = _set("is are was were it's that's")
_AUXILIARIES = _COPULAS | _set("be do does did has have will would can could should must seems")
_PRONOUNS = _set("i i'm i'd i'll i've me we you you're you'll it it's that that's this they there there's")
_PREPOSITIONS = _set("about according after as at before by for from in like near next of on per to via with")
_ASIDES = _set(
    """absolutely actually again ah ahoy alright always answer anyway apparently basically captain certainly
    cheers correct course currently definitely easy enjoy exactly good got great hello hey hi hmm however
    indeed now obviously oh ok okay please question remember right simple sir sorry sure thanks though today
    understood usually well yeah yep"""
)

_NEGATIONS = _set("not no never neither nor cannot nothing none")
# After one of these a negation denies nothing: "no doubt", "don't forget", "if I'm not mistaken".
_CANCELLING = _set("doubt forget hesitate just miss mistake mistaken only problem worries worry wrong")
_REJECTIONS = _set("wrong incorrect false untrue nope outdated obsolete")
_VERDICTS = _set(
    "it the a an our your what right correct true valid longer used work exist"
)  # "X is not ..."
_EXCLUSIONS = re.compile(
    r"\b(?:instead of|rather than|(?<!none )other than|except|anything but|unlike|avoid|used to|doubt"
    r"|(?:wrong|false|incorrect) (?:to|that))\b"
)
_INTERRUPTED = re.compile(r"(?:\bnot|n't) ,(?: \w+){1,2} ,$")  # "it is not, in fact, X"
_HEDGES = re.compile(r"\b(?:maybe|perhaps|possibly|(?:could|might|may) be)\b")
_SECOND_GUESS = re.compile(r"\b(?:alternatively(?: ,)?|(?:could|might|may) also be)(?: \w+){1,3}(?: \W|$)")

_ITEM_WORDS = 3  # a list of candidates has short items; a longer stretch between commas is a clause
_REACH = 5  # words after a value, within which "is wrong" is about that value
_WINDOW = 40  # tokens on each side of a value that can bear on it


class Answer:
    def __init__(self, text: str) -> None:
        self._written = _tokens(_BULLET.sub(r"\1", text))
        self._tokens = [token.casefold() for token in self._written]
        heads = (list(takewhile(_is_word, tokens(line))) for line in _BULLET.findall(text))
        self._bullets = [bare for head in heads if 0 < len(bare := _without(head, _ARTICLES)) <= _ITEM_WORDS]

    def find(self, value: str) -> list[Span]:
        """Where it stands whole. Case, punctuation, inflection and articles do not count."""
        wanted = [_stem(token) for token in _without(tokens(value), _MARKS)]
        skipped = _MARKS | _ARTICLES if wanted and wanted[-1] not in _ARTICLES else _MARKS
        wanted = _without(wanted, skipped)
        places = [at for at, token in enumerate(self._tokens) if token not in skipped]
        stems = [_stem(self._tokens[at]) for at in places]
        starts = (at for at in range(len(stems)) if wanted and stems[at : at + len(wanted)] == wanted)
        return [(places[at], places[at + len(wanted) - 1] + 1) for at in starts]

    def find_any(self, stems: frozenset[str]) -> list[Span]:
        """Each run of words that have one of these stems."""
        spans: list[Span] = []
        for at, token in enumerate(self._tokens):
            if content_words(token) & stems:
                spans.append((spans.pop()[0] if spans and spans[-1][1] == at else at, at + 1))
        return spans

    def gives(self, value: str, request: str) -> bool:
        return bool(spans := self.find(value)) and self.commits_to(spans, request)

    def commits_to(self, spans: Sequence[Span], request: str) -> bool:
        """It gives the value, and nowhere denies it or offers it as one of several."""
        text, asked = " ".join(self._tokens), frozenset(pairwise(tokens(request)))
        mentions = [_Mention(self._written, self._tokens, span) for span in spans]
        hedged = len(_HEDGES.findall(text)) > 1 and any(each.is_hedged for each in mentions)
        bulleted = {head[0] for head in self._bullets} if len(self._bullets) > 1 else set()
        if hedged or _SECOND_GUESS.search(text):
            return False
        if any(each.is_denied(asked) or each.is_listed or each.heads(bulleted) for each in mentions):
            return False
        # "X does not need root" is no denial, but it takes another sentence to give X as the answer.
        return not mentions or any(each.negated_predicate is None for each in mentions)


class _Item(NamedTuple):
    """Of a series in which a value stands."""

    is_phrase: bool  # and not the end of a longer clause
    is_twin: bool  # a name or number as the value is, and joined by "and"


class _Mention:
    """One place where a value stands, with the tokens around it."""

    def __init__(self, written: Sequence[str], folded: Sequence[str], span: Span) -> None:
        start, end = span
        first, last = max(0, start - _WINDOW), end + _WINDOW
        self._first, self._shape = folded[start], _shape(written[start])
        self._before, self._after = list(folded[first:start]), list(folded[end:last])
        self._shapes = dict(zip(folded[first:last], map(_shape, written[first:last]), strict=True))
        self._opens_line = _without(self._before, _ARTICLES)[-1:] in ([], ["\n"])
        self._lead = _until(self._before[::-1], _CLAUSE_ENDS)[::-1]  # of its own clause
        self._rest = _until(self._after, _CLAUSE_ENDS | _SUBORDINATORS)

    @property
    def is_hedged(self) -> bool:
        return bool(_HEDGES.search(" ".join([*self._lead, *self._after[:2]])))

    def heads(self, bulleted: Collection[str]) -> bool:
        return self._opens_line and self._first in bulleted and len(self._rest) < _ITEM_WORDS

    def is_denied(self, asked: Collection[tuple[str, str]]) -> bool:
        predicate, (mark, *reply) = self.negated_predicate, self._after[len(self._rest) :] or [""]
        reply = _until(reply, _MARKS)
        refused = any(word in _REJECTIONS or _negates(reply, at) for at, word in enumerate(reply[:3]))
        return (
            self._is_negated(asked)
            or self._is_excluded()
            or (predicate is not None and (not predicate or predicate[0] in _VERDICTS))
            or (refused and (mark == "?" or (mark in ":\u2014" and len(reply) == 1)))
        )

    @property
    def negated_predicate(self) -> list[str] | None:
        """What follows the "not" of "X is not ...". That of "X, not Y" has no verb, and is about Y."""
        rest = self._rest
        for at, word in enumerate(rest[:_REACH]):
            if word in _PRONOUNS:  # another subject
                break
            has_verb = not _AUXILIARIES.isdisjoint(rest[:at]) or word.endswith("n't") or word == "cannot"
            if has_verb and _negates(rest, at):
                return rest[at + 1 :]
            if has_verb and word in _REJECTIONS and not any(map(_is_negation, rest[:at])):
                return []
        return None

    def _is_negated(self, asked: Collection[tuple[str, str]]) -> bool:
        """Not by an echo of the request's words, nor from a relative clause that has ended."""
        lead = self._lead
        for at, word in enumerate(lead):
            between = lead[at + 1 :]
            echoes = (word, *between[:1]) in asked and between[0] not in _ARTICLES
            relative = not {"that", "which", "who"}.isdisjoint(lead[1:at])
            if _negates(lead, at) and not echoes and not (relative and _COPULAS.intersection(between)):
                return True
        return bool(_INTERRUPTED.search(" ".join(_without(self._before, _ARTICLES))))

    def _is_excluded(self) -> bool:
        """At most one word, such as a verb, stands between "instead of" and what it excludes."""
        clause = _until(self._before[::-1], _MARKS)[::-1]
        *earlier, between = _EXCLUSIONS.split(" ".join(clause))
        if not earlier or any(word == "without" or _is_negation(word) for word in earlier[-1].split()[-2:]):
            return False
        words = between.split()
        goes_on = not _COPULAS.isdisjoint(words) and words[0] not in _PRONOUNS  # "the one used to cut is X"
        return len(content_words(between)) < 2 and not goes_on

    @property
    def is_listed(self) -> bool:
        if self._has_alternative():
            return True
        ahead, behind = list(self._items(self._after, 1)), list(self._items(self._before, -1))
        items, paired = [*ahead, *behind], any(item.is_twin for item in (*ahead[:1], *behind[:1]))
        return paired or (len(items) > 1 and any(item.is_phrase for item in items))

    def _has_alternative(self) -> bool:
        """An "or" counts where it joins the value's own phrase to another."""
        own = list(takewhile(content_words, _until(self._after, _ALTERNATIVES)))
        link, *other = _without(self._after[len(own) :], _MARKS - _ALTERNATIVES) or [""]
        if len(own) < _ITEM_WORDS and link in _ALTERNATIVES and other and other[0] not in _MARKS | {"so"}:
            return True
        between = _until(self._before[::-1], _ALTERNATIVES | _MARKS)[::-1]
        *earlier, link = self._before[: len(self._before) - len(between)] or [""]
        opening = _until(_HEDGES.sub("", " ".join(between)).split(), _ARTICLES)
        parallel = all(word in earlier or word == "else" or not content_words(word) for word in opening)
        joined = link in _ALTERNATIVES and earlier[-1:] not in ([], ["\n"])
        return joined and parallel and len(between) <= _ITEM_WORDS + 1

    def _items(self, side: Sequence[str], step: int) -> Iterator[_Item]:
        """Outwards from the value's own. The last may run on into a clause, if it looks like the value."""
        outwards = list(side[::step])
        own = _until(outwards, _SEPARATORS | _MARKS)
        if len(own) >= _ITEM_WORDS or not (_AUXILIARIES | _PRONOUNS).isdisjoint(own):
            return
        rest = outwards[len(own) :]
        while link := list(takewhile(_SEPARATORS.__contains__, rest)):
            item = _until(rest[len(link) :], _SEPARATORS | _MARKS)
            rest = rest[len(link) + len(item) :]
            nearest = next(iter(_without(item, _ARTICLES)), "")
            if nearest in _ASIDES or not content_words(nearest) or ("\n" in link and not self._opens_line):
                return
            alike = self._shapes[nearest] == self._shape
            opener = item[::step][0]
            is_phrase = len(item) <= _ITEM_WORDS and (_AUXILIARIES | _PRONOUNS | _ASIDES).isdisjoint(item)
            if _is_negation(opener) or (opener in _PREPOSITIONS and opener not in self._lead[-2:]):
                return
            if not is_phrase and not (alike and (step < 0 or self._shape != "word")):
                return
            yield _Item(is_phrase, "and" in link and alike and self._shape != "word")
            if not is_phrase:
                return


def tokens(text: str) -> list[str]:
    """Words, numbers and marks, in lower case."""
    return [token.casefold() for token in _tokens(text)]


def same_value(one: str, other: str) -> bool:
    return _without(tokens(one), _MARKS) == _without(tokens(other), _MARKS)


def _tokens(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).replace("\u2019", "'").replace("\u2212", "-")
    return _TOKEN.findall(_DASH.sub("\u2014", _THOUSANDS.sub("", plain)))


@lru_cache(maxsize=1 << 14)
def _stem(token: str) -> str:
    stems = content_words(token) if token.replace("'", "").isalpha() else ()
    return min(stems, default=token)


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or word.endswith("n't")


def _negates(words: Sequence[str], at: int) -> bool:
    """Not as a double negative, nor in "No it's X" or "Why not X?"."""
    following = words[at + 1 : at + 3]
    interjection = words[at] == "no" and not _PRONOUNS.isdisjoint(following[:1])
    idiom = not _CANCELLING.isdisjoint(following) or "other" in following[:1]
    suggests = "why" in words[max(0, at - 1) : at]
    return _is_negation(words[at]) and not (interjection or idiom or suggests)


def _is_word(token: str) -> bool:
    return token not in _MARKS


def _until(words: Sequence[str], ends: Collection[str]) -> list[str]:
    return list(takewhile(lambda word: word not in ends, words))


def _without(words: Sequence[str], unwanted: Collection[str]) -> list[str]:
    return [word for word in words if word not in unwanted]


def _shape(token: str) -> str:
    return "number" if token[-1].isdigit() else "name" if token[0].isupper() else "word"

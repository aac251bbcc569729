"""What a label, a thumb or a vote means."""

import re

from oczy.core.display import quoted
from oczy.core.turns import Outcome
from oczy.ingest.names import folded, plain_name
from oczy.ingest.records import BadRecord, is_blank

_NUMBER = re.compile(r"([+\-\N{MINUS SIGN}]?)([01])(?:[.,]0+)?")
_TRUE, _FALSE = {"true", "t", "yes", "y"}, {"false", "f", "no", "n"}
_NO_LABEL = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "unlabelled", "unlabeled", "neutral"}
_UP = {"up", "thumbsup", "thumbup", "upvote", "upvoted", "like", "liked", "positive", "good", "helpful"}
_DOWN = {
    *("down", "thumbsdown", "thumbdown", "downvote", "downvoted", "dislike", "disliked", "negative"),
    *("bad", "unhelpful", "nothelpful"),
}
_PRAISE = re.compile(
    r"accept|approv|good|help|useful|like|thumb|vote|success|satisf|happy|pass|right|valid|resolv|positive"
    r"|rating|score|reward|feedback|correct(?!ed|ion)|^(is|was)?ok|(not?|un)correct"
)
_BLAME = re.compile(
    r"dislike|(?<!up)down|negativ|bad|(?:un|not)(?:help|happy|satisf|resolv|success)|dissatisf"
)


def thumb(value: object) -> Outcome | None:
    """A word or a sign that means the same in any column."""
    word = value.strip() if isinstance(value, str) and len(value) < 30 else ""
    if word.startswith("\N{THUMBS UP SIGN}") or plain_name(word) in _UP:
        return "accepted"
    return "corrected" if word.startswith("\N{THUMBS DOWN SIGN}") or plain_name(word) in _DOWN else None


def vote(value: object) -> int | None:
    """1, 0 or -1, however it is written."""
    found = _NUMBER.fullmatch(str(value).strip().removesuffix("."))
    return int(found[2]) * (1 if found[1] in ("", "+") else -1) if found else None


def rating(value: object) -> Outcome | None:
    """Of a tool that records a thumb as a word, or as 1 or -1."""
    number = vote(value)
    return thumb(value) if not number else "accepted" if number > 0 else "corrected"


def is_praise(column: str) -> bool:
    return _PRAISE.search(plain_name(column)) is not None


def is_blame(column: str) -> bool:
    return _BLAME.search(plain_name(column).replace("likedislike", "")) is not None


def means_accepted(field: str, column: str) -> bool:
    """Whether true, in this column, says that the answer was good."""
    is_named_so = plain_name(column) in ("accepted", "isaccepted", "wasaccepted")
    return field == "accepted" or (field == "outcome" and is_named_so)


def read_label(value: object, field: str = "outcome", column: str = "outcome") -> Outcome | None:
    word = "" if is_blank(value) else folded(str(value)).strip().removesuffix(".")
    if word in _NO_LABEL:
        return None
    if word == "corrected":
        return "corrected"
    if word == "accepted":
        return "accepted"
    if outcome := thumb(word):
        return outcome
    number = 1 if word in _TRUE else 0 if word in _FALSE else vote(word)
    if number is not None and means_accepted(field, column):
        return "accepted" if number == 1 else "corrected"
    if number is not None and field == "outcome" and is_praise(column):
        raise BadRecord(
            f"{quoted(value)} in {quoted(column)} could mean accepted or corrected; say what true means "
            f"with --column accepted={quoted(column)} or --column corrected={quoted(column)}"
        )
    if number in (0, 1):
        return "corrected" if number else "accepted"
    usual = (
        "up (1, true), down (-1, 0, false)"
        if field == "accepted"
        else "corrected (1, true), accepted (0, false)"
    )
    raise BadRecord(f"{quoted(value)} in {quoted(column)} is no label: use {usual} or nothing")

"""Requests that a chat client makes for itself in its user's name: titles, tags, follow-ups and summaries."""

import re

_HEAD = 400  # characters, in which a chore says what it is
_ORDER = (
    r"(?:^|[.:!,]\s+|\b(?:please|to|and)\s+)"
    r"(?:generate|create|write|provide|suggest|give|reply with|come up with)"
    r"(?: (?:me|\w+ conversation|\w+ chat))?|^\d\.|\bsummari[sz]e [^.\n]{0,40} into"
)
# Between the order and its object: "a short, four to five word", and not "a query that finds the".
_QUALITIES = r" (?:(?!(?:the|that|which|of|for|with|and|its?|\w+ing)\b)[\w,-]+ ){0,8}"
# The chat itself, and not "the chat window".
_CHAT = (
    r"\b(?:the|this|our|following|above|preceding|user's) (?:\w+ )?(?:conversation|chat|dialogue)"
    r"(?: ?(?:$|[^\w ])| (?:history|above|below|so far|a|and|in|into|that|using|with|without|between)\b)"
)
_TITLE = r"(?:title|(?<=conversation a )name|(?<=chat a )name)\b"
_LABELS = rf"{_TITLE}|(?:tags|follow-?up (?:questions|prompts)|search queries)\b"
_RULE = r"\b(?:always|never|from now on|every|each|whenever|don't|do not|if|when)\b"
_TRANSCRIPT_TAGS = ("chat_history", "conversation")


def is_chore(system: str, request: str) -> bool:
    """Their text quotes the chat or lays down a format, and so reads like a correction or an instruction."""
    for tag in _TRANSCRIPT_TAGS:  # an operator may reword the task, and seldom what wraps the transcript
        before, _, rest = request.partition(f"<{tag}>")
        _, closed, after = rest.rpartition(f"</{tag}>")
        task = f"{before}{after}".lstrip()[:_HEAD]
        if closed and (task.startswith("### Task:") or _has(rf"\b(?:{_LABELS}|summar)", task)):
            return True
    if _has(r"\Ayou are an? (?:\w+ )?title (?:generator|writer)", system[:_HEAD]):
        return True
    only_titles = len(system) < 2 * _HEAD and not _has(r"\b(?:then|also|answer the|help the)\b", system)
    return _orders(_LABELS, request) or (only_titles and _orders(_TITLE, system))


def _orders(thing: str, text: str) -> bool:
    """Once, and of the chat itself: not a title for something else, and not a rule for all answers."""
    order = _has(rf"(?:{_ORDER}){_QUALITIES}(?:{thing})", head := text[:_HEAD])
    return bool(order and _has(_CHAT, head) and not _has(_RULE, head[: order.end()]))


def _has(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.IGNORECASE | re.MULTILINE)

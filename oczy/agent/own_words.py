"""What the user typed, without what their client added: timestamps, tagged state and repeated boilerplate."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oczy.core.words import content_words, words

_NAME = r"[A-Za-z][\w.:-]{0,63}"
_OPENING = re.compile(rf"<({_NAME})(\s[^<>]{{0,512}}?)?(/?)>")
_CLOSING = re.compile(rf"</({_NAME})>")
_WORDS_TAG = re.compile(r"(user[_-]?)?(?:query|message|request|question|prompt|input|task)", re.I)
_FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
_CLOCK = r"\d{1,2}:\d{2}|\d{4}[-/.]\d{2}[-/.]\d{2}"
_BRACKETED = rf"[\[(](?=[^\])\n]{{0,64}}(?:{_CLOCK}))[^\])\n]{{0,80}}[\])](?!\()"
_ISO_TIME = r"\d{4}-\d{2}-\d{2}[T ]\d{2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?:Z| ?UTC|[+-]\d{2}:?\d{2})?"
_LOCAL_TIME = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4},? \d{1,2}:\d{2}(?::\d{2})?(?: ?[AaPp][Mm])?"
_SEPARATOR = r" ?[-|:](?=\s)"
_STAMP = re.compile(
    rf"\A(?:{_BRACKETED}(?:{_SEPARATOR})?|{_LOCAL_TIME}{_SEPARATOR}|{_ISO_TIME}(?:{_SEPARATOR}|(?=\s)))"
)
_GOES_ON = re.compile(r" +(?:is|was|will|would|to|until|and|or|not|on|at|in|for)\b")
_DATE_PARTS = re.compile(
    r"\d+|\b(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|[ap]m\b)[a-z]*",
    re.I,
)


class _Block(NamedTuple):
    tag: str
    start: int
    end: int
    inner: str


def own_words(messages: Sequence[str]) -> list[str]:
    """Of the user's messages in one conversation. None is ever left empty."""
    blocks = [list(_blocks(each)) for each in messages]
    common_tags = _in_all([{block.tag for block in own} for own in blocks])
    texts = [_unstamped(_untagged(*each, common_tags)) for each in zip(messages, blocks, strict=True)]
    lines = [_lines(text) for text in texts]
    repeated = _in_all([{shape for _, shape in own} for own in lines]) - {""}
    kept = ["".join(line for line, shape in own if shape not in repeated).strip() for own in lines]
    # A message that is all repeated, such as a question asked again, shows that the lines are the user's.
    return [own or message for own, message in zip(kept if all(kept) else texts, messages, strict=True)]


def paragraphs(text: str) -> list[str]:
    return [each.strip() for each in re.split(r"\n\s*\n", text) if each.strip()]


def _in_all(found: Sequence[set[str]]) -> set[str]:
    return set.intersection(*found) if len(found) > 1 else set()


def _masked(text: str) -> str:
    """With its code blocks blotted out, since what they hold is never the client's."""
    return _FENCED.sub(lambda code: re.sub(r"\S", "`", code[0]), text)


def _blocks(message: str) -> Iterator[_Block]:
    """Those that hold something, and begin a line, follow another, or end the message."""
    masked, closings = _masked(message), defaultdict(list)
    for closing in _CLOSING.finditer(masked):
        closings[closing[1]].append(closing.span())
    last, seen, opens_line = len(message.rstrip()), 0, True
    for opening in _OPENING.finditer(masked):
        tag, attributes, is_empty = opening.groups("")
        if opening.start() < seen:
            continue
        _, new_line, lead = message[seen : opening.start()].rpartition("\n")
        opens_line, seen = (opens_line or bool(new_line)) and not lead.strip(), opening.start()
        if is_empty:
            inner_end = end = opening.end()
        elif (at := bisect_left(closings[tag], (opening.end(), 0))) < len(closings[tag]):
            inner_end, end = closings[tag][at]
        else:
            continue
        if (opens_line or end == last) and (attributes.strip() or inner_end > opening.end()):
            yield _Block(tag, opening.start(), end, message[opening.end() : inner_end].strip())
            seen, opens_line = end, True


def _untagged(message: str, blocks: Sequence[_Block], common: set[str]) -> str:
    """A client's tag is named as <editor_state> or <system-reminder> are, or is in every message.

    The user's words are inside one that is named for them, or inside some other if nothing stands outside.
    """
    clients = [it for it in blocks if it.tag in common or re.search("[_-]", it.tag)]
    all_tagged = not _unstamped(_cut(message, blocks))
    names = ((it, _WORDS_TAG.fullmatch(it.tag)) for it in blocks if it.inner)
    if named := [it.inner for it, name in names if name and (name[1] or all_tagged)]:
        return "\n\n".join(named)
    if clients and all_tagged:
        inner = [it.inner for it in blocks if it.inner]
        return max(inner, key=_share_of_prose, default=message)
    return _cut(message, clients)


def _share_of_prose(text: str) -> float:
    """Unlike state, a sentence has function words."""
    return 1 - len(content_words(text)) / len({*words(text)}) if words(text) else -1


def _cut(message: str, blocks: Sequence[_Block]) -> str:
    starts, ends = [0, *(it.end for it in blocks)], [*(it.start for it in blocks), len(message)]
    return "".join(message[start:end] for start, end in zip(starts, ends, strict=True))


def _unstamped(text: str) -> str:
    """A time is the user's own if their sentence goes on from it."""
    text = text.strip()
    stamp = _STAMP.match(text)
    if not stamp or (stamp[0][-1].isalnum() and _GOES_ON.match(text, stamp.end())):
        return text
    return text[stamp.end() :].strip()


def _lines(text: str) -> list[tuple[str, str]]:
    """Each with its shape, by which lines that tell the time count as the same. Code has none."""
    pairs = zip(text.splitlines(keepends=True), _masked(text).splitlines(keepends=True), strict=True)
    return [(line, _shape(line) if line == masked and line.strip("`\n") else "") for line, masked in pairs]


def _shape(line: str) -> str:
    return (_DATE_PARTS.sub("#", line) if re.search(_CLOCK, line) else line).strip()

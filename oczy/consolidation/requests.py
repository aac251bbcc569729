"""The requests that the model writes for itself: a note's own in other words, and near misses."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from oczy.consolidation import ANCHORS, PROMPTS
from oczy.consolidation.asking import Asker
from oczy.core.resources import bundled
from oczy.core.seeding import rng, shuffled
from oczy.core.textfile import read_json
from oczy.core.words import content_words, words
from oczy.model.calls import Message, Prompt

_TOKENS = 32
_CAPITAL = "A-Z\u00c0-\u00d6\u00d8-\u00de"
_NAME = re.compile(rf"(?<=[\w,] )(?!I\b)[{_CAPITAL}][\w-]*(?:(?: of| the| de| van)* [{_CAPITAL}\d][\w-]*)*")


@cache
def _tasks() -> Any:
    return read_json(bundled("data") / PROMPTS)


def contexts() -> list[tuple[Message, ...]]:
    """What clients put before a request. The first is nothing."""
    return [(), *(tuple(Message(*said) for said in each) for each in _tasks()["contexts"])]


def unrelated() -> list[str]:
    """Bundled requests, in an order in which any start has some of each kind."""
    return shuffled(read_json(bundled("data") / ANCHORS)["requests"], "anchors")


def questions(asker: Asker, statements: Sequence[str]) -> list[list[str]]:
    """For each, questions that it might answer."""
    return _written(asker, "questions", [_prompts("questions", each) for each in statements])


def paraphrases(asker: Asker, requests: Sequence[str]) -> list[list[str]]:
    return _written(asker, "paraphrases", [_prompts("paraphrases", each) for each in requests])


def near_misses(asker: Asker, requests: Sequence[str]) -> list[list[str]]:
    """Asked for a like question, a small model copies. So it is only shown how a request begins."""
    prompts = [
        [*_prompts("other_questions", each), *_prompts("completions", "Write one.", _beginnings(each))]
        for each in requests
    ]
    return _written(asker, "near misses", prompts)


def _beginnings(request: str) -> list[str]:
    """Up to its first name or, if it has none, up to each of its last two telling words."""
    if name := _NAME.search(request):
        return [request[: name.start()].rstrip()]
    starts = [word.start() for word in re.finditer(r"(?<= )\S+", request) if content_words(word[0])]
    return [request[:start].rstrip() for start in starts[-2:]]


def renamed(request: str, answer: str = "") -> tuple[str, str] | None:
    """The same about someone or something else, if the request has a name."""
    if not (name := _NAME.search(request)):
        return None
    other = rng("name", request).choice(_tasks()["names"])
    return request.replace(name[0], other), answer.replace(name[0], other)


def _prompts(kind: str, text: str, openings: Sequence[str] | None = None) -> list[Prompt]:
    prompts = []
    for task in _tasks()[kind]:
        preamble: tuple[Message, ...] = (Message("system", task["system"]),)
        for asked, answer in task["examples"]:
            preamble += (Message("user", asked), Message("assistant", answer))
        begun = task["openings"] if openings is None else openings
        prompts += [Prompt(preamble, (Message("user", text),), opening=each) for each in begun]
    return prompts


def _written(asker: Asker, title: str, prompts: Sequence[Sequence[Prompt]]) -> list[list[str]]:
    """Without repeats, and without what ran on to the limit."""
    flat = [prompt for own in prompts for prompt in own]
    written = dict(zip(flat, asker.answers(title, flat, _TOKENS, one_line=True), strict=True))
    return [distinct(written[it].text for it in own if not written[it].cut) for own in prompts]


def distinct(texts: Iterable[str], besides: Iterable[str] = ()) -> list[str]:
    """Case and punctuation make no difference."""
    first: dict[tuple[str, ...], str] = {}
    for text in texts:
        first.setdefault(tuple(words(text)), text)
    known = {(), *(tuple(words(each)) for each in besides)}
    return [text for said, text in first.items() if said not in known]

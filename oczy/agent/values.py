"""The value that a correction gives, and the one that it replaces. A model proposes; grammar checks."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from oczy.core.mentions import Answer
from oczy.core.turns import Exchange
from oczy.core.words import content_words

if TYPE_CHECKING:
    from oczy.model.extractive import Span

FindSpans = Callable[[Sequence[tuple[str, str]]], Sequence[Sequence["Span"]]]
_SURE = 0.5
_VALUE_WORDS = 5  # a longer span is a wording, which a right answer need not repeat
_SHORT_ANSWER_WORDS = 20
_WORD = re.compile(r"\w(?:\S*\w)?[+#%]*")
_QUESTION = re.compile(r"\?|^\W*(?:what|which|who|whose|when|where|how)\b", re.IGNORECASE)


class Value(NamedTuple):
    expected: str
    is_clear: bool  # else it is only a suggestion
    rivals: tuple[str, ...] = ()


def corrected_values(
    exchanges: Sequence[Exchange], find: FindSpans, markers: Sequence[str]
) -> list[Value | None]:
    """With each, the user's reply passes and the logged answer fails."""
    new = find([(each.request, each.reply) for each in exchanges])
    old = find([(each.request, each.answer) for each in exchanges])
    objections = content_words(" ".join(markers))
    return [_value(*each, objections) for each in zip(exchanges, new, old, strict=True)]


def stated_values(
    said: Sequence[tuple[str, str]], find: FindSpans, markers: Sequence[str]
) -> list[Value | None]:
    """For each request and note, the value whole: with those of its words that the request has too."""
    objections, values = content_words(" ".join(markers)), []
    for (request, note), spans in zip(said, find(said), strict=True):
        if value := _value(Exchange(request, "", note), spans, (), objections):
            around = (it for start, end, _ in spans if value.expected in (it := note[start:end]))
            whole = next((it for it in around if Answer(note).gives(it, request)), value.expected)
            value = value._replace(expected=whole)
        values.append(value)
    return values


def _value(
    exchange: Exchange, new: Sequence["Span"], old: Sequence["Span"], objections: frozenset[str]
) -> Value | None:
    request, answer, reply = exchange
    known, wrong = content_words(request) | objections, Answer(answer)
    replaced = next((it for it, chance in _candidates(answer, old, known).items() if chance > _SURE), "")
    # "It is 45, not 30" answers twice, and the model need not know which is meant.
    said = _candidates(reply, new, known, without=replaced)
    fresh = {value: chance for value, chance in said.items() if not wrong.find(value)}
    gradable = [value for value in fresh if _gives(request, reply, value)]
    if not gradable:
        return None
    expected = max(gradable, key=fresh.__getitem__)
    stands_out = fresh[expected] >= _SURE * max(sum(fresh.values()), _SURE)
    is_clear = stands_out and _is_about_a_value(exchange, replaced)
    is_rival = replaced and _gives(request, answer, replaced) and not Answer(reply).find(replaced)
    return Value(expected, is_clear, (replaced,) if is_rival else ())


def _gives(request: str, text: str, value: str) -> bool:
    return len(value.split()) <= _VALUE_WORDS and Answer(text).gives(value, request)


def _is_about_a_value(exchange: Exchange, replaced: str) -> bool:
    """The model finds a span in any reply, also in "shorter please" after "Write an email"."""
    answered_with_one = bool(replaced) and len(exchange.answer.split()) <= _SHORT_ANSWER_WORDS
    return (answered_with_one or bool(_QUESTION.search(exchange.request))) and not _QUESTION.match(
        exchange.reply
    )


def _candidates(
    text: str, spans: Sequence["Span"], known: frozenset[str], without: str = ""
) -> dict[str, float]:
    """Whole words, without those at either end that tell nothing new. Spans that then agree add up."""
    if without:
        text = re.sub(rf"(?<!\w){re.escape(without)}(?!\w)", lambda it: "\n" * len(it[0]), text, flags=re.I)
    telling = [word for word in _WORD.finditer(text) if content_words(word[0]) - known]
    chances = defaultdict[str, float](float)
    for start, end, chance in spans:
        if within := [word for word in telling if word.end() > start and word.start() < end]:
            chances[text[within[0].start() : within[-1].end()]] += chance
    return {value: chance for value, chance in chances.items() if "\n" not in value}

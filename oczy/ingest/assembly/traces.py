"""The calls of a trace that the user took part in, without the steps on the way."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from oczy.ingest.assembly.asides import are_alike, comments_on, is_chore, is_data
from oczy.ingest.assembly.calls import Parsed, parsed
from oczy.ingest.assembly.order import Entry
from oczy.ingest.assembly.times import read_time
from oczy.ingest.nested import first
from oczy.ingest.shapes import Call, Message, Span
from oczy.ingest.speech.payloads import looks_like_an_id

_CLOCK_SKEW = 0.002  # some exporters round to milliseconds
_TYPING_SECONDS = 2  # no user answers sooner
_PAUSE_SECONDS = 10
_LOOKED_BACK = 20


class _Step(NamedTuple):
    entry: Entry[Span]
    said: Parsed
    start: float
    end: float

    def holds(self, other: "_Step") -> bool:
        return self.start - _CLOCK_SKEW <= other.start and other.end <= self.end + _CLOCK_SKEW


def calls_of(entries: Sequence[Entry[Span]]) -> tuple[list[Entry[Call]], int]:
    """`entries` come oldest first. Also returns the number of model calls that were about something else.

    The outermost step that has a request and an answer is the turn, since a model's prompt may be a template
    around the user's words. Without one, the model calls are.
    """
    steps = [_step(entry, said) for entry in _whole(entries) if (said := parsed(entry.item.call))]
    models = sorted((step for step in steps if step.entry.item.is_model), key=_start)
    spans = [entry.item for entry in entries]
    outers = sorted((step for step in steps if not step.entry.item.is_model), key=_start)
    if chosen := _by_outer_steps(outers, models):
        return list(_informed(chosen, spans)), 0
    by_conversation: dict[str | None, list[_Step]] = {}
    is_mixed = len({step.entry.item.call.conversation_id for step in models} - {None}) > 1
    for step in models:
        by_conversation.setdefault(step.entry.item.call.conversation_id if is_mixed else None, []).append(
            step
        )
    chosen = [
        _in_the_users_words(it, outers)
        for own in by_conversation.values()
        for calls in _rounds(own)
        for it in _spoken(calls)
    ]
    return list(_informed(chosen, spans)), len(models) - len(chosen)


def _by_outer_steps(steps: Sequence[_Step], models: Sequence[_Step]) -> list[_Step]:
    chosen: list[_Step] = []
    outers = _outermost([step for step in steps if _may_be_a_turn(step, has_models=bool(models))])
    for outer, after in zip(outers, [*outers[1:], None], strict=False):
        begin, end = (bisect(models, it, key=_start) for it in (outer.start - 1, outer.end + 1))
        inner, request = [step for step in models[begin:end] if outer.holds(step)], outer.said.request
        if inner and looks_like_an_id(request) and all(request not in it.said.request for it in inner):
            continue  # its argument is an id, say, and not the user's words
        if after and after.said.request == request and after.start - outer.end < _TYPING_SECONDS:
            continue  # one chain prepares for the next
        if inner or not models or not math.isfinite(outer.end):
            chosen += _best(outer, inner)
    return chosen


def _rounds(models: Sequence[_Step]) -> Iterator[list[_Step]]:
    """A trace may hold a whole chat. The user speaks in its pauses, unless a tool is at work."""
    calls: list[_Step] = []
    waiting: set[str] = set()
    for step in models:
        if calls and not waiting and step.start - calls[-1].end >= _PAUSE_SECONDS:
            yield calls
            calls = []
        calls.append(step)
        (waiting.discard if step.said.is_done else waiting.add)(step.said.request)
    yield calls


def _is_one_word(text: str) -> bool:
    return text.isascii() and " " not in text


def _spoken(models: Sequence[_Step]) -> list[_Step]:
    """The calls that answer the user. A test that would leave none is passed over."""
    answering = [step for step in models if step.said.answer] or list(models)
    answering = [step for step in answering if not is_chore(step.said)] or answering
    prose = [step for step in answering if not is_data(step.said)] or answering
    comments = {
        id(step)
        for at, step in enumerate(prose)
        if any(comments_on(step.said, it.said) for it in prose[max(0, at - _LOOKED_BACK) : at])
    }
    own = [step for step in prose if id(step) not in comments]
    main = max(reversed(own), key=lambda step: (len(step.said.history), len(step.entry.item.call.sent) > 2))
    return [
        step
        for step in models
        if (step.said.request == main.said.request and not step.said.is_done)  # as before a handoff
        or (
            are_alike(step.said.system, main.said.system)
            and id(step) not in comments
            and not _is_data_beside(step, main)
        )
    ]


def _is_data_beside(step: _Step, main: _Step) -> bool:
    """Such as follow-up questions, asked for as soon as the answer is there."""
    return is_data(step.said) and not is_data(main.said) and abs(step.start - main.end) < _TYPING_SECONDS


def _in_the_users_words(step: _Step, outers: Sequence[_Step]) -> _Step:
    """A step that streams its answer has none of its own, but has the request without the template."""
    call, request = step.entry.item.call, step.said.request
    end = bisect(outers, step.start + _CLOCK_SKEW, key=_start)
    around = (*outers[:1], *outers[max(0, end - _LOOKED_BACK) : end])
    asked = (it.said for it in around if it.said.request in request and not _is_one_word(it.said.request))
    if not (said := next(asked, None)) or said.request == request or call.sent[-1].role != "user":
        return step
    call = call._replace(sent=[*call.sent[:-1], Message("user", said.last.request)])
    return step._replace(entry=step.entry._replace(item=step.entry.item._replace(call=call)))


def _whole(entries: Sequence[Entry[Span]]) -> Iterator[Entry[Span]]:
    """Each step once, put together from its events."""
    parts: dict[object, list[Entry[Span]]] = {}
    for at, entry in enumerate(entries):
        own = parts.setdefault(entry.item.id or at, [])
        if all(each.item != entry.item for each in own):
            own.append(entry)
    for own in parts.values():
        spans = [entry.item for entry in own]
        sent = [span.call.sent for span in spans if span.call.sent]
        received = [span.call.received for span in spans if span.call.received]
        is_event = all(len(each) == 1 for each in sent) and any(span.is_model for span in spans)
        call = spans[0].call._replace(
            sent=[each[0] for each in sent] if is_event else max(sent, key=len, default=()),
            received=received[-1] if received else (),
            resends=any(span.call.resends for span in spans if span.call.sent),
        )
        is_vague = any(span.is_vague for span in spans)
        is_model, end = any(span.is_model for span in spans), first(*(span.end for span in reversed(spans)))
        yield own[0]._replace(
            item=spans[0]._replace(call=call, is_model=is_model, end=end, is_vague=is_vague)
        )


def _start(step: _Step) -> float:
    return step.start


def _step(entry: Entry[Span], said: Parsed) -> _Step:
    """A step that is no model call and has no end is the trace itself."""
    start, end = entry.time or 0.0, read_time(entry.item.end).seconds
    if end is None and not entry.item.is_model:
        return _Step(entry, said, -math.inf, math.inf)
    return _Step(entry, said, start, start if end is None else end)


def _may_be_a_turn(step: _Step, *, has_models: bool) -> bool:
    """With no model call to go by, the trace itself counts even if it failed or returned data."""
    is_clear = bool(step.said.answer) and not step.entry.item.is_vague
    return is_clear or not (has_models or math.isfinite(step.end))


def _outermost(steps: Sequence[_Step]) -> list[_Step]:
    found: list[_Step] = []
    for step in sorted(steps, key=lambda step: (step.start, -step.end)):
        if not found or not found[-1].holds(step):
            found.append(step)
    return found


def _best(outer: _Step, inner: Sequence[_Step]) -> list[_Step]:
    """A model call that says what the outer step does has the history too. Or the step holds many turns."""
    said = outer.said
    same = [it for it in inner if (it.said.request, it.said.last_words) == (said.request, said.last_words)]
    if not same:
        grown = [it for it in inner if it.said.last_words == said.last_words and it.said.history]
        opens = any(it.said.history[0].request == said.request for it in grown) and not said.history
        return [it for it in inner if it.said.system == grown[-1].said.system] if opens else [outer]
    before = takewhile(lambda it: it.said.request != said.request, inner)
    earlier = [it for it in before if it.said.is_done and are_alike(it.said.system, same[-1].said.system)]
    if earlier and same[-1].start - earlier[-1].end >= _TYPING_SECONDS and not said.history:
        return [*earlier, same[-1]]  # each turn has written over the trace's input and output
    if len(said.history) > len(same[-1].said.history):
        return [outer]
    later = (it for it in inner if any(each.request == said.last.request for each in it.said.history))
    grown = [
        it for it in later if it.start > same[-1].start and not is_data(it.said) and not is_chore(it.said)
    ]
    return [same[-1]._replace(entry=same[-1].entry._replace(time=outer.entry.time)), *grown]


def _informed(chosen: Sequence[_Step], spans: Sequence[Span]) -> Iterator[Entry[Call]]:
    """Any span may be the one that names the conversation. A score is about the trace's last answer."""
    conversation_id = first(*(span.call.conversation_id for span in spans))
    user = first(*(span.call.user for span in spans))
    outcome = first(*(span.call.outcome for span in reversed(spans)))
    shared = {
        name: value
        for span in reversed(spans)
        for name, value in span.call.extra.items()
        if value is not None
    }
    for step in chosen:
        call = step.entry.item.call
        own = {name: value for name, value in call.extra.items() if value is not None}
        call = call._replace(
            conversation_id=call.conversation_id or conversation_id,
            user=user,
            extra=shared | own,
            outcome=outcome if step is chosen[-1] else None,
            id=call.id or step.entry.item.trace_id,
        )
        yield Entry(step.entry.file, step.entry.place, step.entry.time, call.when, call)

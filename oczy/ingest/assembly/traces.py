"""The calls of a trace that the user took part in, without the steps on the way."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oczy.ingest.assembly.calls import Parsed, parsed
from oczy.ingest.assembly.order import Entry
from oczy.ingest.assembly.times import read_time
from oczy.ingest.nested import first
from oczy.ingest.shapes import Call, Span

_CLOCK_SKEW = 0.002  # some exporters round to milliseconds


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
    models = [step for step in steps if step.entry.item.is_model]
    chosen: list[_Step] = []
    for outer in _outermost([step for step in steps if _may_be_a_turn(step, has_models=bool(models))]):
        inner = [step for step in models if outer.holds(step)]
        if (
            inner
            and " " not in outer.said.request
            and all(outer.said.request not in it.said.request for it in inner)
        ):
            continue  # its argument is an id, say, and not the user's words
        if inner or not models or not math.isfinite(outer.end):
            chosen += _best(outer, inner, is_named=any(entry.item.call.conversation_id for entry in entries))
    others = 0
    if not chosen and models:
        main = max(
            reversed(models), key=lambda step: (len(step.said.history), len(step.entry.item.call.sent) > 2)
        )
        chosen = [
            it for it in models if it.said.system == main.said.system or it.said.request == main.said.request
        ]
        others = len(models) - len(chosen)
    return list(_informed(chosen, [entry.item for entry in entries])), others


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


def _step(entry: Entry[Span], said: Parsed) -> _Step:
    """A step that is no model call and has no end is the trace itself."""
    start, end = entry.time or 0.0, read_time(entry.item.end).seconds
    if end is None and not entry.item.is_model:
        return _Step(entry, said, -math.inf, math.inf)
    return _Step(entry, said, start, start if end is None else end)


def _may_be_a_turn(step: _Step, *, has_models: bool) -> bool:
    """With no model call to go by, the trace itself counts even if it failed or returned data."""
    span = step.entry.item
    is_clear = bool(step.said.answer) and not span.is_vague
    return not span.is_model and (is_clear or not (has_models or math.isfinite(step.end)))


def _outermost(steps: Sequence[_Step]) -> list[_Step]:
    found: list[_Step] = []
    for step in sorted(steps, key=lambda step: (step.start, -step.end)):
        if not found or not found[-1].holds(step):
            found.append(step)
    return found


def _best(outer: _Step, inner: Sequence[_Step], *, is_named: bool) -> list[_Step]:
    """A model call that says what the outer step does has the history too. Or the step holds many turns."""
    said = outer.said
    same = [it for it in inner if (it.said.request, it.said.last_words) == (said.request, said.last_words)]
    if not same:
        grown = [it for it in inner if it.said.last_words == said.last_words and it.said.history]
        opens = any(it.said.history[0].request == said.request for it in grown) and not said.history
        return [it for it in inner if it.said.system == grown[-1].said.system] if opens else [outer]
    if len(said.history) >= len(same[-1].said.history):
        call = outer.entry.item.call
        resends = call.resends or not is_named  # a later trace may have this turn in its history
        entry = outer.entry._replace(item=outer.entry.item._replace(call=call._replace(resends=resends)))
        return [outer._replace(entry=entry)]
    return [same[-1]._replace(entry=same[-1].entry._replace(time=outer.entry.time))]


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

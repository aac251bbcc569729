"""A conversation from its turns, or from its single messages."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby, pairwise
from operator import is_
from typing import Any

from oczy.ingest.assembly.order import Entry, by_file, by_serial, in_order, joined, once_each, taking_turns
from oczy.ingest.assembly.times import as_number
from oczy.ingest.identity import comparable, text_digest, updated
from oczy.ingest.shapes import Arrival, Chat, Message, Row, Said


def chats_of_rows(
    conversation_id: str, entries: Sequence[Entry[Row]], *, may_regenerate: bool = False
) -> Iterator[tuple[Entry[Row], Chat]]:
    """Files that show no order among them stay apart, to be lined up with the dataset by their text.

    `may_regenerate`: a request that comes twice in a row was answered twice, and not asked twice.
    """
    if numbered := [entry for entry in entries if entry.item.position is not None]:
        for own in by_file(numbered):
            yield own[0], Chat(conversation_id, list(_by_position(own)))
    if not (rest := [entry for entry in entries if entry.item.position is None]):
        return
    ordered = in_order(rest)
    is_timed = ordered is not None and len({entry.time for entry in rest}) > (len(rest) > 1)
    for own in by_file(rest) if ordered is None else [ordered]:
        copies = ([each] for each in own) if ordered is None else once_each(own, _text, lambda row: None)
        groups = [list(copies)]
        if is_counted := len({repr(entry.when.order) for entry in own}) > 1:  # one number is then one turn
            groups = [list(it) for _, it in groupby(groups[0], lambda each: each[0].when.order)]
        turns: list[Arrival | None] = []
        for group in groups:
            found = [_arrival(each, _moment(each[0], is_timed, ordered is not None)) for each in group]
            are_rivals = may_regenerate or (is_counted and group[0][0].when.order is not None)
            turns += _versions(found) if are_rivals else found
        if any(turns):
            yield own[0], Chat(conversation_id, turns, has_history=may_regenerate)


def messages_in_order(entries: Sequence[Entry[Said]]) -> list[Message]:
    if (ordered := in_order(entries)) is None:
        found = by_serial(entries, _said) or joined(by_file(entries), _said)
    else:
        kept = [own[-1] for own in once_each(ordered, _said, lambda it: it.message.role)]
        found = taking_turns(kept, was_in_order=all(map(is_, ordered, entries)))
    is_timed = ordered is not None and len({entry.time for entry in entries}) > 1
    # A message that comes again keeps its place, and brings its later state, such as a rating.
    by_id: dict[object, Entry[Said]] = {}
    for at, entry in enumerate(found):
        serial = at if entry.when.serial is None else (repr(entry.when.serial), entry.time, _said(entry.item))
        by_id[entry.item.message.id or serial] = entry
    return _with_tries_set_aside(list(by_id.values()), is_timed)


def _with_tries_set_aside(entries: Sequence[Entry[Said]], is_timed: bool) -> list[Message]:
    """Where a request and its answer have numbers of their own, two answers with one number are two tries."""
    numbers = [as_number(entry.when.order) for entry in entries]
    asked = {number for number, it in zip(numbers, entries, strict=True) if it.item.message.role == "user"}
    found: list[Message] = []
    for entry, (before, number) in zip(entries, pairwise([None, *numbers]), strict=True):
        message = entry.item.message._replace(time=_moment(entry, is_timed, True))
        is_rival = number is not None and number == before and number not in asked
        if is_rival and [each.role for each in (*found[-2:], message)] == ["user", "assistant", "assistant"]:
            discarded = found.pop()
            found[-1] = found[-1]._replace(alternatives=[*found[-1].alternatives, [discarded]])
        found.append(message)
    return found


def _moment(entry: Entry[Any], is_timed: bool, is_ordered: bool) -> float | None:
    """What places it among the turns of other imports."""
    if is_timed and entry.time is not None:
        return entry.time
    return as_number(entry.when.order) if is_ordered and entry.time is None else None


def _text(row: Row) -> bytes | None:
    return row.turn and text_digest(*row.turn[:2])


def _said(said: Said) -> tuple[str, str, str | None]:
    return said.message.role, comparable(said.message.text), said.message.id


def _arrival(copies: Sequence[Entry[Row]], time: float | None) -> Arrival | None:
    file, place, _, _, row = copies[0]
    turns = [entry.item.turn for entry in copies if entry.item.turn]
    if not turns:
        return None
    return Arrival(reduce(updated, turns), (file, place), row.position, time, row.verbatim)


def _by_position(entries: Sequence[Entry[Row]]) -> Iterator[Arrival | None]:
    def position(entry: Entry[Row]) -> int:
        return entry.item.position or 0

    for _, own in groupby(sorted(entries, key=position), position):
        rivals = list(own)
        ordered = in_order(rivals) or rivals if rivals[1:] else rivals
        yield from _versions([_arrival([each], None) for each in ordered])


def _versions(turns: Sequence[Arrival | None]) -> Iterator[Arrival | None]:
    """Of several answers in a row to one request, the user saw the last."""
    for _, own in groupby(turns, lambda each: each and comparable(each.turn.request)):
        *earlier, last = own
        if not last:
            yield from (*earlier, last)
            continue
        answer = comparable(last.turn.answer)
        others = [each.turn for each in earlier if each]
        same = [each for each in others if answer.startswith(comparable(each.answer)) and not each.reply]
        same += [each for each in others if each.reply and comparable(each.answer) == answer]
        discarded = [[each] for each in others if each not in same]
        yield last._replace(turn=reduce(updated, [*same, last.turn]), discarded=discarded)

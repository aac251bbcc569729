"""A conversation from its turns, or from its single messages."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby

from oczy.ingest.assembly.order import Entry, by_file, in_order, joined, once_each, taking_turns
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
        turns = [_arrival(each, is_timed and not may_regenerate) for each in copies]
        if any(turns):
            yield own[0], Chat(conversation_id, list(_versions(turns)) if may_regenerate else turns)


def messages_in_order(entries: Sequence[Entry[Said]]) -> list[Message]:
    ordered = in_order(entries)
    if ordered is None:
        found = joined(by_file(entries), _said)
    else:
        found = taking_turns([own[-1] for own in once_each(ordered, _said, lambda it: it.message.role)])
    # A message that comes again keeps its place, and brings its later state, such as a rating.
    by_id = {entry.item.message.id or at: entry.item.message for at, entry in enumerate(found)}
    return list(by_id.values())


def _text(row: Row) -> bytes | None:
    return row.turn and text_digest(*row.turn[:2])


def _said(said: Said) -> tuple[str, str, str | None]:
    return said.message.role, comparable(said.message.text), said.message.id


def _arrival(copies: Sequence[Entry[Row]], is_timed: bool) -> Arrival | None:
    file, place, time, _, row = copies[0]
    turns = [entry.item.turn for entry in copies if entry.item.turn]
    if not turns:
        return None
    return Arrival(
        reduce(updated, turns), (file, place), row.position, time if is_timed else None, row.verbatim
    )


def _by_position(entries: Sequence[Entry[Row]]) -> Iterator[Arrival | None]:
    def position(entry: Entry[Row]) -> int:
        return entry.item.position or 0

    for _, own in groupby(sorted(entries, key=position), position):
        rivals = list(own)
        ordered = in_order(rivals) or rivals if rivals[1:] else rivals
        yield from _versions([_arrival([each], False) for each in ordered])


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

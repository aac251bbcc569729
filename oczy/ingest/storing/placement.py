"""Which stored turn an arriving turn is. docs/reference/log-formats.md gives the rules in words."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from oczy.ingest.identity import comparable, turn_key
from oczy.ingest.shapes import Turn
from oczy.ingest.storing.stored import StoredTurns

_STARTS_TRIED = 50  # bounds the work on a conversation that repeats one turn thousands of times


class Placement(NamedTuple):
    positions: Sequence[int | None]  # None: it contradicts what is stored
    is_guess: bool = False  # put after the stored turns, though nothing showed that it follows them
    fork: tuple[int, int] | None = None  # the index and position of a stored request with another answer


def is_same(stored: Turn, turn: Turn, *, stored_is_last: bool, turn_is_last: bool) -> bool:
    """The same text, or a last answer that was logged while it was still being written."""
    if comparable(stored.request) != comparable(turn.request):
        return False
    old, new = comparable(stored.answer), comparable(turn.answer)
    return (
        old == new
        or (stored_is_last and not (stored.reply or stored.next_request) and new.startswith(old))
        or (turn_is_last and not (turn.reply or turn.next_request) and old.startswith(new))
    )


def place_turns(
    stored: StoredTurns, turns: Sequence[Turn | None], *, is_whole: bool, has_history: bool = False
) -> Placement:
    """Positions for turns that came with an id and in order. None holds the place of a rejected row."""

    def from_position(start: int) -> range:
        return range(start, start + len(turns))

    present = {index: turn for index, turn in enumerate(turns) if turn}
    last = stored.turn(stored.end - 1)
    if not last or not present:
        return Placement(from_position(0))
    keys = {index: turn_key(turn) for index, turn in present.items()}
    starts = _likely_starts(stored, present, keys)
    conflicts = [_first_conflict(stored, present, keys, start) for start in starts]
    for start, (met, conflict) in zip(starts, conflicts, strict=True):
        if met and conflict is None:
            known = start + len(turns) > stored.end and _in_any_order(stored, keys)
            if known and _are_the_same_rows(stored, present, known):
                return Placement([known.get(index) for index in range(len(turns))])
            return Placement(from_position(start))

    first_index, first = next(iter(present.items()))
    follows = comparable(last.reply or last.next_request or "") == comparable(first.request) != ""
    for start, (met, index) in zip(starts, conflicts, strict=True):
        old = None if index is None else stored.turn(start + index)
        if index is not None and old and comparable(old.request) == comparable(present[index].request):
            # Newer turns may well open with the words that the conversation opened with.
            sequels = {stored.sequel(start + index), sequel_of(turns, index)} - {None}
            if met or is_whole or has_history or (len(sequels) < 2 and not follows):
                return Placement((), fork=(index, start + index))

    if len(keys) > 1 and not follows and (known := _in_any_order(stored, keys)):
        return Placement([known.get(index) for index in range(len(turns))])
    matches, after = {}, 0
    for index, key in keys.items():
        if found := stored.find(key, after):
            matches[index], after = found[0], found[0] + 1
    beside = stored.turn(first_index)
    opens_alike = beside is not None and comparable(beside.request) == comparable(first.request)
    in_place = sum(index == position for index, position in matches.items())
    is_retold = opens_alike or len(matches) == len(keys) or 2 * in_place >= min(len(keys), stored.end)
    is_retold = is_retold or (first_index in matches and after == stored.end)
    if (follows and len(matches) < len(keys) and 0 not in matches.values()) or not (is_retold or is_whole):
        return Placement(from_position(stored.end), is_guess=not follows)

    # Rows were edited, dropped or put in. What is new is safe to add only after the last stored turn.
    positions: list[int | None] = [matches.get(index) for index in range(len(turns))]
    if after == stored.end:
        rest = max(matches) + 1
        positions[rest:] = range(stored.end, stored.end + len(turns) - rest)
    return Placement(positions)


def sequel_of(turns: Sequence[Turn | None], index: int) -> str | None:
    turn, after = turns[index], turns[index + 1] if index + 1 < len(turns) else None
    return (after and after.request) or (turn and (turn.reply or turn.next_request)) or None


def _in_any_order(stored: StoredTurns, keys: dict[int, bytes]) -> dict[int, int] | None:
    """The same rows sorted otherwise, as when format 1 stored them without regard to their times."""
    positions: dict[int, int] = {}
    after: dict[bytes, int] = {}
    for index, key in keys.items():
        if found := stored.find(key, after.get(key, 0)):
            positions[index], after[key] = found[0], found[0] + 1
    is_sorted = list(positions.values()) == sorted(positions.values())
    if is_sorted or len(positions) < min(len(keys), stored.end):
        return None
    new = (index for index in keys if index not in positions)
    return positions | dict(zip(list(new), count(stored.end), strict=False))


def _are_the_same_rows(stored: StoredTurns, turns: dict[int, Turn], positions: dict[int, int]) -> bool:
    """Their other columns, such as a time, tell them apart and are as stored."""
    pairs = [(old.extra, turns[index].extra) for index, at in positions.items() if (old := stored.turn(at))]
    return len(set(pairs)) > 1 and all(old == new for old, new in pairs)


def _likely_starts(stored: StoredTurns, turns: dict[int, Turn], keys: dict[int, bytes]) -> list[int]:
    """Where a turn's text is stored more than once, its reply and its other columns tell which it is."""

    def doubts(position: int, turn: Turn) -> int:
        old = stored.turn(position) or turn
        return sum(bool(a and b and a != b) for a, b in ((old.reply, turn.reply), (old.extra, turn.extra)))

    for index, key in keys.items():
        if found := stored.find(key, index, _STARTS_TRIED):
            ranked = (
                sorted(found, key=lambda position: doubts(position, turns[index])) if found[1:] else found
            )
            return [*(position - index for position in ranked), 0]
    return [0]


def _first_conflict(
    stored: StoredTurns, turns: dict[int, Turn], keys: dict[int, bytes], start: int
) -> tuple[bool, int | None]:
    """From `start`: whether a turn meets a stored one before any contradicts one, and which first does."""
    met, last_index = False, next(reversed(keys))
    for index, key in keys.items():
        position = start + index
        if position >= stored.end:
            break
        old_key = stored.key(position)
        if old_key not in (None, key):
            old, is_last = stored.turn(position), position == stored.end - 1
            if not (
                old and is_same(old, turns[index], stored_is_last=is_last, turn_is_last=index == last_index)
            ):
                return met, index
        met = met or old_key is not None
    return met, None

"""The order of one conversation's rows or messages, with each repeat once."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Generic, NamedTuple, TypeVar

from oczy.ingest.assembly.times import as_number
from oczy.ingest.shapes import Said, When

T = TypeVar("T")
_DAY = 86400
_MINUTES = re.compile(r"[ T]\d\d?:\d\d(?!:)")  # and no seconds, as a spreadsheet saves a time


class Entry(NamedTuple, Generic[T]):
    file: int
    place: str
    time: float | None
    when: When
    item: T


def by_file(entries: Sequence[Entry[T]]) -> list[list[Entry[T]]]:
    files = _files(entries)
    if len(files) > 1 and all(map(_is_dated_as_a_whole, files)):
        files.sort(key=lambda own: own[0].time or 0)
    return files


def in_order(entries: Sequence[Entry[T]]) -> list[Entry[T]] | None:
    """By time, then by number, then as in the file. None if only the files show an order.

    A record with no time stays beside the one above it.
    """
    numbers = _numbers([entry.when.order for entry in entries])
    files = _files(entries)
    is_timed = all(any(entry.time is not None for entry in own) for own in files)
    if is_timed and not numbers and len(files) > 1 and all(map(_is_dated_as_a_whole, files)):
        is_timed = len({entry.time for entry in entries}) == 1
    if not is_timed and numbers:
        return [entries[at] for at in sorted(range(len(entries)), key=numbers.__getitem__)]
    if not is_timed:
        is_numbered = all(as_number(entry.when.order) is not None for entry in entries)
        return list(entries) if is_numbered else None
    numbers = numbers or _numbers([entry.when.serial for entry in entries]) or [0.0] * len(entries)
    keys: list[tuple[float, float, int, int]] = []
    for own in files:
        times = _filled([entry.time for entry in own])
        step = -1 if times[0] > times[-1] and all(a >= b for a, b in pairwise(times)) else 1  # newest first
        keys += [(time, numbers[len(keys) + at], own[0].file, step * at) for at, time in enumerate(times)]
    return [entries[at] for at in sorted(range(len(entries)), key=keys.__getitem__)]


def once_each(
    ordered: Sequence[Entry[T]], text: Callable[[T], Hashable], speaker: Callable[[T], Hashable]
) -> Iterator[list[Entry[T]]]:
    """Each record with its repeats: those with its text and its time, or its number.

    Where times are too coarse to tell a speaker's messages apart, only another file can repeat one.
    """
    for (time, number), own in groupby(ordered, lambda entry: (entry.time, as_number(entry.when.order))):
        tied = list(own)
        if len(tied) == 1:
            yield tied
            continue
        texts = {(speaker(entry.item), text(entry.item)) for entry in tied}
        is_fine = bool(time and time % _DAY) and not _MINUTES.search(str(tied[0].when.time))
        is_exact = (number is not None or is_fine) and len(texts) == len(dict(texts))
        seen: Counter[Hashable] = Counter()
        copies: dict[Hashable, list[Entry[T]]] = {}
        for entry in tied:
            said = speaker(entry.item), text(entry.item)
            seen[entry.file, said] += not is_exact
            copies.setdefault((said, seen[entry.file, said]), []).append(entry)
        yield from copies.values()


def taking_turns(ordered: Sequence[Entry[Said]], *, was_in_order: bool) -> list[Entry[Said]]:
    """A request and its answer may have one time, and lie either way round. So may an answer and a reply."""
    if _numbers([entry.when.serial for entry in ordered]):
        return list(ordered)
    moments = [list(own) for _, own in groupby(ordered, lambda entry: (entry.time, entry.when.order))]
    if all(len(own) > 1 and sum(it.item.message.role == "user" for it in own) == 1 for own in moments):
        return [it for own in moments for it in sorted(own, key=lambda it: it.item.message.role != "user")]
    found = list(ordered)
    before, after = ("", "") if was_in_order else ("assistant", "user")
    roles = [before, *(entry.item.message.role for entry in found), after]
    for at, (one, other) in enumerate(pairwise(ordered)):
        is_tied = (one.time, one.when.order) == (other.time, other.when.order) != (None, None)
        if is_tied and roles[at : at + 4] == ["assistant", "assistant", "user", "user"]:
            found[at : at + 2], roles[at + 1 : at + 3] = (found[at + 1], found[at]), ["user", "assistant"]
    return found


def joined(files: Sequence[Sequence[Entry[T]]], text: Callable[[T], Hashable]) -> list[Entry[T]]:
    """One file after another, less the start of each that repeats the end, or a stretch, of what came."""
    found: list[Entry[T]] = []
    texts: list[Hashable] = []
    for own in files:
        new = [text(entry.item) for entry in own]
        starts = (at for at, each in enumerate(texts) if each == new[0])
        overlaps = (min(len(texts) - at, len(new)) for at in starts if _begin_alike(texts, at, new))
        # One message that was said before is no overlap, unless it was the last.
        skip = next((size for size in overlaps if size > 1 or texts[-1] == new[0]), 0)
        found += own[skip:]
        texts += new[skip:]
    return found


def _files(entries: Sequence[Entry[T]]) -> list[list[Entry[T]]]:
    return [list(own) for _, own in groupby(entries, lambda entry: entry.file)]


def _is_dated_as_a_whole(file: Sequence[Entry[T]]) -> bool:
    """Several turns with one time: that may be the export's, and a later export may repeat them."""
    if file[0].time is None or any(entry.time != file[0].time for entry in file):
        return False
    turns = [it.item for it in file if not isinstance(it.item, Said) or it.item.message.role == "user"]
    return any(each != turns[0] for each in turns)


def _begin_alike(texts: Sequence[Hashable], start: int, new: Sequence[Hashable]) -> bool:
    return all(texts[start + at] == new[at] for at in range(min(len(texts) - start, len(new))))


def by_serial(entries: Sequence[Entry[T]], text: Callable[[T], Hashable]) -> list[Entry[T]] | None:
    """By their ids, if those are numbers and each file does not count anew."""
    numbers = _numbers([entry.when.serial for entry in entries])
    said = {(number, text(entry.item)) for number, entry in zip(numbers, entries, strict=False)}
    if not numbers or (len(_files(entries)) > 1 and len(said) > len(set(numbers))):
        return None
    return [entries[at] for at in sorted(range(len(entries)), key=numbers.__getitem__)]


def _numbers(values: Sequence[object]) -> list[float]:
    numbers = [number for value in values if value is not None and (number := as_number(value)) is not None]
    return numbers if len(numbers) == len(values) and len(set(numbers)) > 1 else []


def _filled(times: Sequence[float | None]) -> list[float]:
    last = next(time for time in times if time is not None)
    return [last := last if time is None else time for time in times]

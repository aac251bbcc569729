"""Which notes go into a prompt: the search proposes, and the matcher decides."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from oczy.agent.matcher import Pair
from oczy.agent.matcher.matching import SURE
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.notes import Note, Passage, Recall, Source

_CANDIDATES = 4
_MOST_NOTES = 3
_NEARLY_AS_LIKELY = 0.25  # below the best note's chance


class Found(NamedTuple):
    """In order of age, with the shared memory's notes before the user's own."""

    memory: int
    passage: Passage
    match: float


def recall(own: Memory, shared: Memory | None, cues: Sequence[str], chat: bool) -> list[Recall]:
    """The standing notes, then those that apply to any of the cues."""
    memories = [shared, own] if shared else [own]
    standing = [
        Found(at, note.passages[0], 1.0)
        for at, each in enumerate(memories)
        for note in each.standing.values()
    ]
    recalled = []
    for at, passage, match in [*_settled(memories, standing), *applying(memories, cues, chat)]:
        note, is_shared = memories[at].notes[passage.note], memories[at] is shared
        source = _source(note, passage)
        recalled.append(Recall(note.id, *passage.said, match, source, note.is_standing, is_shared))
    return recalled


def applying(memories: Sequence[Memory], cues: Sequence[str], chat: bool = True) -> list[Found]:
    """Most of a `chat` is about nothing that was taught. Elsewhere the nearest note is better than none."""
    settings, candidates = memories[-1].settings, list(_judged(memories, cues))
    judged = [each for each in candidates if each.match >= settings.applies]
    if candidates and not judged:
        judged = _as_a_rule(memories[0], candidates[0], cues, settings.applies) if chat else candidates[:1]
    judged.sort(key=lambda each: each.match)
    least_match = settings.chat_match if chat else 0.0
    best = {each[:2]: each for each in [*_by_finder(memories, cues, least_match), *judged]}
    settled = _settled(memories, sorted(best.values()))
    bar = max((each.match for each in settled if each in judged), default=0) - _NEARLY_AS_LIKELY
    kept = [each for each in settled if each not in judged or each.match >= bar]
    return sorted(sorted(kept, key=lambda each: (each.match, each))[-_MOST_NOTES:])


def _judged(memories: Sequence[Memory], cues: Sequence[str]) -> Iterator[Found]:
    """The nearest first. A note applies to its own request without asking."""
    near = [
        (score, at, passage, cue)
        for cue in cues
        for at, memory in enumerate(memories)
        for passage, score in memory.nearest(cue, _CANDIDATES).items()
        if not memory.finder or _is_snippet(memory.notes[passage.note], passage)
    ]
    near = sorted(near, reverse=True)[: _CANDIDATES + len(cues) - 1]
    pairs = [
        Pair("applies", passage.said, (cue, "")) for _, _, passage, cue in near if passage.request != cue
    ]
    chances = iter(memories[0].matcher.chances(pairs))
    for _, at, passage, cue in near:
        yield Found(at, passage, 1.0 if passage.request == cue else next(chances))


def _as_a_rule(memory: Memory, nearest: Found, cues: Sequence[str], least: float) -> list[Found]:
    """A convention outlives the request that it corrected, so the note is also judged without that."""
    request, text = nearest.passage.said
    pairs = [Pair("applies", ("", text), (cue, "")) for cue in cues if request]
    match = max(memory.matcher.chances(pairs), default=0.0)
    return [nearest._replace(match=match)] if request and match >= least else []


def _by_finder(memories: Sequence[Memory], cues: Sequence[str], least_match: float) -> Iterator[Found]:
    """Each finder's best note; of equals, the later. A long one answers only its request."""
    for at, memory in enumerate(memories):
        finder = memory.finder
        scored = [(it, note) for cue in cues for note, it in finder.scores(cue).items()] if finder else []
        if scored and (best := max(scored))[0] >= least_match:
            note = memory.notes[best[1]]
            if not _is_snippet(note, passage := note.passages[0]):
                yield Found(at, passage, min(1.0, max(0.0, best[0])))


def _settled(memories: Sequence[Memory], found: Sequence[Found]) -> list[Found]:
    """Drops what a later one replaces, where writing did not: across memories, in long notes, in format 1."""

    def is_open(each: Found) -> bool:
        note = memories[each.memory].notes[each.passage.note]
        return note.is_long or note.origin is None

    open_pairs = [
        (earlier, later)
        for earlier, later in combinations(found, 2)
        if earlier.memory != later.memory or is_open(earlier) or is_open(later)
    ]
    pairs = [Pair("replaces", earlier.passage.said, later.passage.said) for earlier, later in open_pairs]
    chances = memories[0].matcher.chances(pairs)
    replaced = {earlier for (earlier, _), chance in zip(open_pairs, chances, strict=True) if chance > SURE}
    return [each for each in found if each not in replaced]


def _is_snippet(note: Note, passage: Passage) -> bool:
    return note.is_long and not passage.request


def _source(note: Note, passage: Passage) -> Source:
    if _is_snippet(note, passage):
        return "snippet"
    return "summary" if note.consolidated else "trace"

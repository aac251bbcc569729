"""A bounded memory of notes, each filed under the words of the request that it answered."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from oczy.words import content_words, words

RECALL_STRENGTH = 0.5  # a note must be stronger than this to be recalled
_RECENCY_EDGE = 0.1  # how much weaker a newer note may be, and still replace an older one
_ECHO_WEIGHT = 2.0  # a word of the request that the reply repeats is likely what the note is about
_CONTEXT_BONUS = 0.1  # for each further word of the note that a request shares: it tells senses apart


class Recall(NamedTuple):
    text: str
    match: float


class Memory(Protocol):
    def write(self, request: str, reply: str, strength: float) -> None: ...

    def recall(self, cue: str) -> Recall | None:
        """Changes nothing, so a probe leaves no trace."""


@dataclass(frozen=True, eq=False)
class _Note:
    text: str
    key: tuple[str, ...]
    strength: float
    written: int


class NoteMemory:
    """Recalls the one note whose key is nearest to the cue, by TF-IDF cosine over the keys it holds."""

    def __init__(self, capacity: int, min_match: float) -> None:
        self._capacity, self._min_match = capacity, min_match
        self._notes: dict[tuple[str, ...], _Note] = {}  # by the request's words
        self._keys_with: Counter[str] = Counter()
        self._recallable: dict[str, set[_Note]] = defaultdict(set)
        self._clock = 0

    def __len__(self) -> int:
        return len(self._notes)

    def write(self, request: str, reply: str, strength: float) -> None:
        """The user's latest word on a request replaces the earlier, unless it is clearly weaker."""
        slot = tuple(words(request))
        if slot in self._notes:
            held = self._notes[slot].strength
            if strength < held - _RECENCY_EDGE or strength <= RECALL_STRENGTH < held:
                return
            self._remove(slot)
        self._clock += 1
        note = self._notes[slot] = _Note(reply, _key(request), strength, self._clock)
        self._keys_with.update(note.key)
        if strength > RECALL_STRENGTH:
            for word in note.key:
                self._recallable[word].add(note)
        if len(self._notes) > self._capacity:
            self._remove(min(self._notes, key=lambda at: (self._notes[at].strength, self._notes[at].written)))

    def recall(self, cue: str) -> Recall | None:
        asked = {word: self._rarity(word) for word in _key(cue)}
        candidates = {note for word in asked for note in self._recallable.get(word, ())}
        ranked = [(self._match(asked, note), note.strength, note.written, note.text) for note in candidates]
        if not ranked:
            return None
        match, _, _, text = max(ranked)
        return Recall(text, match) if match >= self._min_match else None

    def _match(self, asked: dict[str, float], note: _Note) -> float:
        said = content_words(note.text)
        key = {word: self._rarity(word) * (_ECHO_WEIGHT if word in said else 1) for word in note.key}
        dot = sum(weight * asked.get(word, 0) for word, weight in key.items())
        cosine = dot / (math.hypot(*key.values()) * math.hypot(*asked.values()))
        return min(1.0, cosine + _CONTEXT_BONUS * len((asked.keys() & said) - key.keys()))

    def _rarity(self, word: str) -> float:
        return math.log((len(self._notes) + 2) / (self._keys_with[word] + 1))

    def _remove(self, slot: tuple[str, ...]) -> None:
        note = self._notes.pop(slot)
        self._keys_with.subtract(note.key)
        for word in note.key:
            self._recallable[word].discard(note)


def _key(text: str) -> tuple[str, ...]:
    """Sorted, so that sums come out the same in every process."""
    return tuple(sorted(content_words(text) or set(words(text))))

"""One user's notes. Learning only adds; the matcher says which earlier notes a new one retires."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from oczy.agent.matcher import Pair
from oczy.agent.matcher.matching import LIKELY, SURE, Matcher
from oczy.agent.memory.facts import Fact, Finder
from oczy.agent.memory.file import NoteFile, Row
from oczy.agent.memory.notes import MemoryFull, Note, NoteKind, Origin, Passage
from oczy.agent.memory.search import Search
from oczy.core.settings import AgentSettings

_RIVALS = 4  # earlier notes that a new one is compared with


class Memory:
    """With a `finder`, that chooses among whole notes, in place of the search and the matcher."""

    def __init__(
        self,
        settings: AgentSettings,
        matcher: Matcher,
        finder: Finder | None = None,
        file: NoteFile | None = None,
    ) -> None:
        self.settings, self.matcher, self.finder, self._file = settings, matcher, finder, file
        self.notes: dict[int, Note] = {}  # oldest first
        self.active: dict[int, Note] = {}
        self.standing: dict[int, Note] = {}
        self._search = Search()
        rows, self._clock = file.read() if file else ([], 0)
        self.restore(rows)

    def restore(self, rows: Iterable[Row]) -> None:
        for note, vectors in rows:
            self.notes[note.id], self._clock = note, max(self._clock, note.id)
            if note.is_active:
                self._activate(note, vectors)

    def write(
        self, kind: NoteKind, request: str, text: str, strength: float = 1.0, origin: Origin = Origin()
    ) -> Note:
        """Raises `MemoryFull` past a limit."""
        note = Note(self._clock + 1, kind, request, text, strength, origin)
        if len(request) + len(text) > self.settings.note_characters:
            most = f"{self.settings.note_characters:,}"
            raise MemoryFull(f"a note may have {most} characters (agent.note_characters); shorten it")
        replaced = self._replaced_by(note)
        limits = [(self.active, self.settings.capacity, "notes (agent.capacity)")]
        if note.is_standing:
            limits.append((self.standing, self.settings.standing, "standing instructions (agent.standing)"))
        for held, limit, what in limits:
            if len(held) - len(replaced) >= limit:
                raise MemoryFull(f"the memory holds its limit of {limit:,} {what}; erase some, or raise it")
        return self._add(note, replaced)

    def retract(self, notes: Sequence[Note], text: str, origin: Origin = Origin()) -> Note:
        return self._add(Note(self._clock + 1, "retraction", "", text, origin=origin), notes)

    def nearest(self, text: str, most: int) -> dict[Passage, float]:
        """Of active notes, but for the standing ones."""
        if not len(self._search):
            return {}
        return self._search.nearest(text, self.matcher.vectors([text])[0], most)

    def consolidate(self) -> None:
        if fresh := [note for note in self.active.values() if not note.consolidated]:
            if self._file:
                self._file.mark_consolidated([note.id for note in fresh])
            for note in fresh:
                note.consolidated = True

    def summaries(self) -> list[Row]:
        """What would be left without the raw traces: of each consolidated note, its summary."""
        kept = (note for note in self.active.values() if note.consolidated)
        return rows_of([replace(note, text=note.summary) for note in kept], self.matcher)

    def _replaced_by(self, note: Note) -> list[Note]:
        """A long note holds more than one fact, so recall settles its sentences one by one."""
        if note.is_standing:
            rivals = list(self.standing.values())
        else:
            near = () if note.is_long else self.nearest(note.passages[0].keys[-1], _RIVALS)
            rivals = [self.notes[each.note] for each in near if not self.notes[each.note].is_long]
        said = note.request, note.text
        chances = self.matcher.chances([Pair("replaces", (it.request, it.text), said) for it in rivals])
        replaced = {
            it.id
            for it, chance in zip(rivals, chances, strict=True)
            if chance > SURE or (chance > LIKELY and self._same_matter(it, note))
        }
        alike = (it for it in self.active.values() if it.is_standing == note.is_standing)
        return [it for it in alike if it.id in replaced or (it.request, it.text) == said]

    def _same_matter(self, earlier: Note, later: Note) -> bool:
        """What merely sounds like an update must not retire a note on something else."""
        pair = Pair("applies", (earlier.request, earlier.text), (later.request or later.text, ""))
        return later.is_standing or self.matcher.chances([pair])[0] > LIKELY

    def _add(self, note: Note, retired: Sequence[Note]) -> Note:
        rows = rows_of([note], self.matcher)
        if self._file:
            self._file.add(rows, [replace(each, retired_by=note.id) for each in retired])
        for each in retired:
            each.retired_by = note.id
            del self.active[each.id]
            self._search.remove(each.id)
            if not self.standing.pop(each.id, None) and self.finder:
                self.finder.remove(_fact(each))
        self.restore(rows)
        return note

    def _activate(self, note: Note, vectors: np.ndarray) -> None:
        self.active[note.id] = note
        if note.is_standing:
            self.standing[note.id] = note
            return
        passages = note.passages
        self._search.add(passages, vectors.reshape(sum(len(each.keys) for each in passages), -1))
        if self.finder:
            self.finder.add(_fact(note))


def rows_of(notes: Sequence[Note], matcher: Matcher) -> list[Row]:
    def keys(note: Note) -> list[str]:
        searched = note.is_active and not note.is_standing
        return [key for passage in note.passages for key in passage.keys] if searched else []

    matcher.vectors([key for note in notes for key in keys(note)])  # in one batch
    return [(note, np.array(matcher.vectors(keys(note)), np.float32).ravel()) for note in notes]


def _fact(note: Note) -> Fact:
    return Fact(note.id, note.request or note.summary, note.summary, note.strength)

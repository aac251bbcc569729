"""The memories that are kept under one name: a file for each user, and one that all of them recall from."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from oczy.agent.agent import Agent
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.format_1 import read_notes
from oczy.agent.memory.memory import rows_of
from oczy.agent.memory.notes import Note, Origin
from oczy.core.errors import OczyError
from oczy.store.digests import digest
from oczy.store.locks import locked

Owner = str | None  # a user, or None for the shared memory
_AGENTS_AT_HAND = 64
_FORMAT_1 = ".safetensors"


class Memories:
    """The files are the truth, so several servers and commands may share them."""

    def __init__(self, home: Path, name: str, new_agent: Callable[[NoteFile], Agent]) -> None:
        self.home, self.name, self._new_agent = home, name, new_agent
        self._at_hand: dict[Owner, tuple[str | None, Agent]] = {}  # the last used comes last

    def agent(self, owner: Owner) -> Agent:
        """To recall with."""
        return self._current(owner, self._file(owner))

    @contextmanager
    def changing(self, owner: Owner) -> Iterator[Agent]:
        file = self._file(owner)
        with locked(self.home, "memories"):
            agent = self._current(owner, file)
            del self._at_hand[owner]  # so that a failure leaves none that differs from its file
            yield agent
            self._at_hand[owner] = file.revision(), agent

    def notes(self, owner: Owner) -> dict[int, Note]:
        return {note.id: note for note in stored_notes(self.home, self.name, owner)}

    def erase_note(self, owner: Owner, note: int) -> bool:
        file = self._file(owner)
        with locked(self.home, "memories"):
            if not any(each.id == note and each.is_listed for each, _ in file.read()[0]):
                return False
            file.erase([note])
            _remove_scratch(file.path.parent)
        return True

    def erase(self, owner: Owner) -> None:
        """It opens no file, so it also clears a damaged one, and what a killed server left."""
        path = _path(self.home, self.name, owner)
        with locked(self.home, "memories"):
            for each in (*path.parent.glob(f"{path.stem}.*"), *path.parent.glob(f".{path.stem}.*")):
                each.unlink(missing_ok=True)
        self._at_hand.pop(owner, None)

    def _current(self, owner: Owner, file: NoteFile) -> Agent:
        revision, held = file.revision(), self._at_hand.pop(owner, None)
        agent = held[1] if held and held[0] == revision else self._new_agent(file)
        self._at_hand[owner] = revision, agent
        if len(self._at_hand) > _AGENTS_AT_HAND:
            del self._at_hand[next(iter(self._at_hand))]
        return agent

    def _file(self, owner: Owner) -> NoteFile:
        return _file(self.home, self.name, owner)


def whose(owner: Owner) -> str:
    return "the shared memory" if owner is None else f"the memory of {owner!r:.80}"


def stored_notes(home: Path, name: str, owner: Owner) -> list[Note]:
    """Oldest first."""
    return [note for note, _ in _file(home, name, owner).read()[0]]


def _path(home: Path, name: str, owner: Owner) -> Path:
    stem = "shared" if owner is None else digest(owner)[:32]
    return home / "memories" / name / f"{stem}.sqlite"


def _file(home: Path, name: str, owner: Owner) -> NoteFile:
    path = _path(home, name, owner)
    _upgrade(home, path.with_suffix(_FORMAT_1))
    return NoteFile(path)


def erase_conversation(home: Path, origin: Origin, said: Collection[str]) -> int:
    """From every memory. A note of unknown origin goes if its text is among what was `said` there.

    A file that cannot be read is reported only after all the others are done.
    """
    folder, erased, failures = home / "memories", 0, []
    old = {path.with_suffix(".sqlite") for path in (folder / origin.dataset).glob(f"*{_FORMAT_1}")}
    for path in sorted({*folder.glob("*/[!.]*.sqlite"), *old}):
        file, unknown = NoteFile(path), said if path.parent.name == origin.dataset else ()
        try:
            _upgrade(home, path.with_suffix(_FORMAT_1))
            with locked(home, "memories"):
                erased += _erase_origin(file, origin, unknown)
        except OczyError as error:
            failures.append(error)
    if folder.exists():
        with locked(home, "memories"):
            _remove_scratch(folder)
    if failures:
        raise failures[0]
    return erased


def _erase_origin(file: NoteFile, origin: Origin, said: Collection[str]) -> int:
    notes = [note for note, _ in file.read()[0]]
    found = [it for it in notes if it.origin == origin or (it.origin is None and it.text in said)]
    if found:
        file.erase([note.id for note in found])
    return sum(note.is_listed for note in found)


def _remove_scratch(folder: Path) -> None:
    """What a killed server left may hold erased text. Under the lock, nothing else is being written."""
    for each in list(folder.rglob(".*.tmp*")):
        if each.is_file():
            each.unlink()


def _upgrade(home: Path, old: Path) -> None:
    """The old file goes only once the new one is whole."""
    if not old.exists():
        return
    with locked(home, "memories"):
        new = NoteFile(old.with_suffix(".sqlite"))
        if old.exists() and not new.path.exists():
            notes, last_id = read_notes(old)
            new.add(rows_of(notes, Matcher()), last_id=last_id)
        old.unlink(missing_ok=True)

"""Puts what users said in a dataset into a served memory, by the call that the endpoint makes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oczy.agent.agent import Agent
from oczy.agent.kinds import Read
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memories import Memories, Owner, erase_conversation
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.notes import Note, Origin
from oczy.agent.thread import Thread
from oczy.core.progress import progress_bar
from oczy.core.settings import Settings
from oczy.datasets.dataset import dataset_folder, open_dataset
from oczy.store.digests import digest
from oczy.teaching.messages import Judged, judge, logged_messages

SKIPPED = {
    "taught_before": "taught before",
    "complaint": "a complaint, which holds no fact",
    "no_reply": "labelled corrected, but with no reply",
    "personal": "one person's standing instruction or volunteered statement",
    "nothing_to_retract": "a retraction that matches no note",
}


class Entry(NamedTuple):
    turn_id: str  # of the message that caused it
    kind: str
    request: str
    text: str
    why: str | None = None


@dataclass
class Taught:
    messages: int
    dated: int
    written: list[Entry] = field(default_factory=list)
    retired: list[Entry] = field(default_factory=list)
    skipped: list[Entry] = field(default_factory=list)  # `why` is a key of SKIPPED
    refused: list[Entry] = field(default_factory=list)


def teach(home: Path, dataset: str, served: str, owner: Owner, settings: Settings, read: Read) -> Taught:
    """`served` is the server's dataset, under whose name it keeps its memories."""
    dataset_folder(home, served)  # which checks the name
    logged = logged_messages(home, dataset, settings.scan)
    taught = Taught(len(logged), sum(each.time is not None for each in logged))
    teacher = _Teacher(home, served, owner, settings, read, taught)
    several_users = len({each.user for each in logged} - {None}) > 1
    wanted = []
    for each in judge(logged, read, settings.scan.threshold):
        is_anothers = owner is None or (several_users and each.logged.user != owner)
        if each.kind in ("instruction", "statement") and is_anothers:
            taught.skipped.append(_entry(each, "personal"))
        elif each.kind:
            wanted.append(each)
        elif each.corrected:
            taught.skipped.append(_entry(each, "complaint" if each.exchange.reply.strip() else "no_reply"))
    try:
        with progress_bar("teach", len(wanted), "messages") as done:
            for each in wanted:
                teacher.teach(each, Origin(dataset, each.logged.turn.conversation_id))
                done(1)
    finally:
        _erase_if_forgotten_meanwhile(home, dataset, wanted)
    return taught


class _Teacher:
    """A ledger beside the memory's file holds a digest of each message taught, and is erased with it.

    The notes alone cannot tell: one may have been erased, and a retraction that matched nothing leaves none.
    """

    def __init__(
        self, home: Path, served: str, owner: Owner, settings: Settings, read: Read, taught: Taught
    ) -> None:
        self._owner, self._settings, self._read, self._taught = owner, settings, read, taught
        self._matcher, self._times_said = Matcher(), Counter[tuple[Origin, str]]()
        self._memories = Memories(home, served, self._new_agent)
        self._memories.agent(owner)

    def _new_agent(self, file: NoteFile) -> Agent:
        """Called again whenever another process has changed the memory."""
        self._ledger = file.path.with_suffix(".taught")
        self._known = set(self._ledger.read_text(errors="replace").split() if self._ledger.exists() else ())
        self._memory = Memory(self._settings.agent, self._matcher, file=file)
        return Agent(self._settings, self._memory, self._matcher, self._read)

    def teach(self, message: Judged, origin: Origin) -> None:
        logged, text, taught = message.logged, message.exchange.reply, self._taught
        key = digest([*origin, logged.turn.position, logged.is_reply, logged.text])[:32]
        self._times_said[origin, text] += 1
        if key in self._known:
            taught.skipped.append(_entry(message, "taught_before"))
            return
        # The models load and do much of their work here, which leaves the lock free for a server.
        Thread(logged.messages, self._matcher).referred_to()
        self._matcher.vectors([text])
        with self._memories.changing(self._owner) as agent:
            notes = self._memory.notes.values()
            held = sum(note.text == text and note.origin in (origin, None) for note in notes)
            if key in self._known or held >= self._times_said[origin, text]:
                taught.skipped.append(_entry(message, "taught_before"))
            else:
                note, refused = agent.learn(logged.messages, 1.0, message.kind, origin)
                self._report(message, note, refused, notes)
                if not note and taught.refused:  # a retraction may be of a note that was refused
                    return
            self._known.add(key)
            self._ledger.parent.mkdir(parents=True, exist_ok=True)
            with self._ledger.open("a") as ledger:
                ledger.write(f"\n{key}")

    def _report(self, message: Judged, note: Note | None, refused: str | None, notes: Iterable[Note]) -> None:
        turn_id, taught = message.logged.turn.turn_id, self._taught
        if refused:
            taught.refused.append(_entry(message, refused))
        elif not note:
            taught.skipped.append(_entry(message, "nothing_to_retract"))
        else:
            why = "replaced" if note.is_listed else "retracted"
            retired = [each for each in notes if each.retired_by == note.id]
            taught.retired += [Entry(turn_id, it.kind, it.request, it.text, why) for it in retired]
            if note.is_listed:
                taught.written.append(Entry(turn_id, note.kind, note.request, note.text))


def _entry(message: Judged, why: str) -> Entry:
    request, _, text = message.exchange
    return Entry(message.logged.turn.turn_id, message.kind or "complaint", request, text, why)


def _erase_if_forgotten_meanwhile(home: Path, name: str, messages: Sequence[Judged]) -> None:
    with open_dataset(home, name) as dataset:
        gone = list(filter(dataset.has_forgotten, {each.logged.turn.conversation_id for each in messages}))
    for conversation in gone:
        erase_conversation(home, Origin(name, conversation), ())

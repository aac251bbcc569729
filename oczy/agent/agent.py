"""The assistant: it prepares a prompt from a conversation, and learns from the user's latest message.

Rollout, replay, the benchmarks, `oczy teach` and the endpoint all call this object.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from oczy.agent.cortex import Cortex
from oczy.agent.kinds import Read, note_kind, teaches
from oczy.agent.matcher import Pair
from oczy.agent.matcher.matching import LIKELY, Matcher
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.notes import RECALL_STRENGTH, MemoryFull, Note, NoteKind, Origin, Recall, Source
from oczy.agent.memory.recall import applying, recall
from oczy.agent.own_words import paragraphs
from oczy.agent.prompts import Frame, chat_prompt, nudged
from oczy.agent.thread import Thread
from oczy.core.markers import without_opening_marker
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.model.calls import Message, Prompt

_PARAGRAPHS = 2  # from each end of a message, are matched one by one
_TWINS = 0.4  # the cosine above which two texts are about the same kind of thing


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    notes: tuple[Recall, ...] = ()
    note_cut: bool = False
    frame: Frame = Frame()  # how the notes enter the prompt

    @property
    def note(self) -> str | None:
        return "\n".join(each.text for each in self.notes) or None

    @property
    def note_match(self) -> float:
        return self._best.match if self._best else 0.0

    @property
    def note_source(self) -> Source | None:
        return self._best.source if self._best else None

    @property
    def _best(self) -> Recall | None:
        return max(self.notes, key=lambda each: (not each.standing, each.match), default=None)


class Learned(NamedTuple):
    note: Note | None = None  # a retraction counts, if it retired something
    refused: str | None = None  # the limit that kept it out


def plasticity(signal: float) -> float:
    return min(1.0, max(0.0, 0.02 * (1 - signal) + 5.0 * signal))


@dataclass
class Agent:
    settings: Settings
    memory: Memory | None
    matcher: Matcher
    read: Read
    clip: Callable[[str], str] = str  # cuts a text to the tokens allowed for a note
    cortex: Cortex | None = None
    # Since the last consolidation:
    load: int = field(init=False)  # messages learned strongly enough to become notes
    accumulated: float = 0.0  # the plasticity of all messages

    def __post_init__(self) -> None:
        self.load = sum(not note.consolidated for note in self.memory.active.values()) if self.memory else 0

    def prepare(
        self,
        messages: Sequence[Message],
        shared: Memory | None = None,
        preamble: int = 0,
        chat: bool = True,
    ) -> Question:
        """For an answer to the user's last message. It changes nothing.

        The first `preamble` messages open many conversations. Outside an open `chat`, recall asks for less.
        """
        settings, recalled = self.settings, []
        if self.memory and (self.memory.active or (shared and shared.active)):
            thread = Thread(messages, self.matcher)
            recalled = recall(self.memory, shared, _cues(thread), chat)
            recalled = [each for each in recalled if each.text != thread.texts[-1]]  # it was just learned
        notes = [
            each._replace(request=self.clip(each.request), text=self.clip(each.text)) for each in recalled
        ]
        steering = self.cortex.steering(messages[:preamble], notes) if self.cortex else None
        if self.cortex and self.cortex.replaces_note:
            notes = recalled = []
        shown = [each._replace(text=without_opening_marker(each.text, settings.markers)) for each in notes]
        prompt = chat_prompt(messages, shown, preamble)._replace(steering=steering)
        if settings.model.echo_penalty or settings.model.note_bonus:
            request = "".join(paragraphs(messages[-1].content)[-1:])  # a reply may come before it
            prompt = nudged(prompt, request, " ".join(each.text for each in shown))
        return Question(prompt, tuple(notes), notes != recalled, Frame.of(shown))

    def exchange(self, messages: Sequence[Message]) -> Exchange:
        """What the reader is given of the user's latest message."""
        return Thread(messages, self.matcher).exchange

    def learn(
        self,
        messages: Sequence[Message],
        signal: float | None = None,
        kind: NoteKind | None = None,
        origin: Origin = Origin(),
    ) -> Learned:
        """`signal` says how much to learn, and `kind` as what. The reader says what they leave open."""
        thread, learned = Thread(messages, self.matcher), Learned()
        if signal is None:
            signal = float(teaches(thread.exchange, self.read))
        strength = plasticity(signal)
        if (
            self.memory
            and strength > RECALL_STRENGTH
            and (kind := kind or note_kind(thread.exchange, self.read))
        ):
            try:
                learned = Learned(self._write(self.memory, thread, kind, strength, origin))
            except MemoryFull as error:
                learned = Learned(refused=str(error))
        if self.cortex:
            self.cortex.observe(thread.texts[-1], strength)
        self.load += strength > RECALL_STRENGTH
        self.accumulated += strength
        if self.load >= self.settings.consolidation.load:
            self.consolidate()
        return learned

    def consolidate(self) -> None:
        own = self.settings.consolidation
        if self.memory and self.settings.agent.memory != "notes":
            self.memory.consolidate()
        if self.cortex:
            self.cortex.consolidate(
                min(own.cap, own.strength * self.accumulated) if own.scaled else own.strength
            )
        self.load, self.accumulated = 0, 0.0

    def _write(
        self, memory: Memory, thread: Thread, kind: NoteKind, strength: float, origin: Origin
    ) -> Note | None:
        text = thread.texts[-1]
        if kind == "retraction":
            withdrawn = self._withdrawn(memory, thread)
            return memory.retract(withdrawn, text, origin) if withdrawn else None
        if kind == "instruction":
            turn = None
        elif kind == "correction" and thread.last == 1:
            turn = 0
        elif (turn := thread.referred_to()) is None and kind == "correction" and thread.last:
            turn = thread.last - 1
        request = "" if turn is None else self._request(memory, thread, turn)
        return memory.write(kind, request, text, strength, origin)

    def _request(self, memory: Memory, thread: Thread, turn: int) -> str:
        """What continues a correction is about its request, unless it answers a near twin of that."""
        said, text = {note.text: note for note in memory.notes.values()} if turn else {}, thread.texts[-1]
        if not ((earlier := said.get(thread.texts[turn])) and earlier.request):
            return thread.request(turn, skip=said.__contains__)
        (chance,) = self.matcher.chances([Pair("applies", ("", text), (earlier.request, ""))])
        own, *others = self.matcher.vectors([text, earlier.request, earlier.text])
        return "" if chance < LIKELY and any(own @ each > _TWINS for each in others) else earlier.request

    def _withdrawn(self, memory: Memory, thread: Thread) -> list[Note]:
        """The note that it names; else the one made of the turn that it refers to; else those used there."""
        text = thread.texts[-1]
        notes = [*memory.standing.values(), *(memory.notes[each.note] for each in memory.nearest(text, 4))]
        pairs = [Pair("applies", (note.request, note.summary), (text, "")) for note in notes]
        chance, named = max(zip(self.matcher.chances(pairs), range(len(notes)), strict=True), default=(0, 0))
        if chance > LIKELY or not thread.last:
            return [notes[named]] if chance > LIKELY else []
        turn = thread.last - 1 if (referred := thread.referred_to()) is None else referred
        if made := [note for note in memory.active.values() if note.text == thread.texts[turn]]:
            return made[-1:]
        used = applying([memory], [thread.request(turn)])
        return [memory.notes[each] for each in sorted({found.passage.note for found in used})]


def _cues(thread: Thread) -> list[str]:
    """A request may be one paragraph among a client's rules or pasted text."""
    parts = paragraphs(thread.texts[-1])
    ends = [*parts[:_PARAGRAPHS], *parts[-_PARAGRAPHS:]] if len(parts) > 1 else []
    return list(dict.fromkeys([thread.request(thread.last), *ends]))

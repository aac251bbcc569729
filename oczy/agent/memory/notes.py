"""What a memory holds, and what it gives back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from oczy.agent.memory.passages import gist, is_long, sentences
from oczy.store.digests import digest

RECALL_STRENGTH = 0.5  # a message must be learned more strongly than this to become a note

NoteKind = Literal["correction", "instruction", "statement", "retraction"]
Source = Literal["summary", "trace", "snippet"]


class Origin(NamedTuple):
    """The logged conversation in which something was said, by which `oczy forget` finds it."""

    dataset: str = ""
    conversation: str = ""


class Passage(NamedTuple):
    """What is matched and shown: a short note whole, or one sentence of a long one."""

    note: int
    position: int  # among the note's passages
    request: str
    text: str
    is_summary: bool = False  # found by its request alone, since its sentences are passages too

    @property
    def said(self) -> tuple[str, str]:
        return self.request, self.text

    @property
    def keys(self) -> list[str]:
        """The texts whose vectors find it."""
        if self.is_summary:
            return [self.request]
        return [self.request, f"{self.request} {self.text}"] if self.request else [self.text]


@dataclass
class Note:
    """The user's own words. A retraction is kept in this form too, but only to say what it retired."""

    id: int  # a later one has a higher
    kind: NoteKind
    request: str  # that they were about; empty if they were volunteered
    text: str
    strength: float = 1.0
    origin: Origin | None = Origin()  # None if it was stored before origins were
    consolidated: bool = False
    retired_by: int | None = None

    @property
    def key(self) -> str:
        """Of what it says. Ids start again once a whole memory is erased."""
        return digest([self.kind, self.request, self.text])[:24]

    @property
    def is_listed(self) -> bool:
        return self.kind != "retraction" and self.strength > RECALL_STRENGTH

    @property
    def is_active(self) -> bool:
        return self.is_listed and self.retired_by is None

    @property
    def is_standing(self) -> bool:
        return self.kind == "instruction"

    @property
    def is_long(self) -> bool:
        return not self.is_standing and is_long(self.text)

    @property
    def summary(self) -> str:
        return gist(self.request, self.text) if self.is_long else self.text

    @property
    def passages(self) -> list[Passage]:
        """Of a long note, the summary answers the request, and each sentence stands alone."""
        whole = [(self.request, self.summary)] if self.request or not self.is_long else []
        alone = [("", each) for each in sentences(self.text)] if self.is_long else []
        return [
            Passage(self.id, at, request, text, bool(request and alone))
            for at, (request, text) in enumerate([*whole, *alone])
        ]


class Recall(NamedTuple):
    id: int
    request: str
    text: str
    match: float
    source: Source
    standing: bool = False
    shared: bool = False


class MemoryFull(Exception):
    """A note is past one of the memory's limits. The message says which, for the user who said it."""

"""Lesson sets, episodes and probes, in the shape that users write them."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, StrictBool

from oczy.core.words import words

Category = Literal["retention", "transfer", "scope", "forgetting"]
MatchMode = Literal["exact", "contains", "sense"]

# A quote opens and closes only at the edge of a word, so the apostrophe in "it's" is neither.
_QUOTED = re.compile(
    r"""(?<!\w)(?:['\u2018]((?:[^'\u2018\u2019]|(?<=\w)['\u2019](?=\w))+)['\u2019]"""
    r"""|["\u201c]([^"\u201c\u201d]+)["\u201d])(?!\w)"""
)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _gradable(text: str) -> str:
    if not words(text):
        raise ValueError("has no word to grade an answer by")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Label = Annotated[Text, AfterValidator(_gradable)]


def first_quoted(text: str) -> str | None:
    found = _QUOTED.search(text)
    return (found[1] or found[2]).strip(" ,.;:") or None if found else None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Probe(Record):
    request: Text
    expected: Label
    category: Category | None = None
    match_mode: MatchMode = "sense"


class Episode(Record):
    id: Text
    initial_request: Text
    correction_utterance: Text
    corrected_label: Label
    default_response: str | None = None
    corrected_response: str | None = None
    domain: str | None = None
    probes: tuple[Probe, ...] = ()
    group: Text | None = None
    term: Text | None = None
    teaches: Literal["sense", "fact", "convention"] = "sense"

    @property
    def group_id(self) -> str:
        quoted = first_quoted(self.correction_utterance)
        return self.group or (quoted.casefold() if quoted else self.id)

    @property
    def ambiguous(self) -> str | None:
        """The word or phrase that the lesson is about, where the file lets us know it."""
        return self.term or first_quoted(self.correction_utterance)


class LessonSet(Record):
    name: Text
    description: str | None = None
    teach_episodes: StrictBool = True
    probe_timing: Literal["after_stage", "after_episode"] = "after_stage"
    consolidate_before: StrictBool = False
    consolidate_after: StrictBool = False
    episodes: tuple[Episode, ...]


class Family(Record):
    """One way of replying. A held-out family is never used in the turns that the critic trains on."""

    name: str
    style: str
    held_out: bool
    meaning: tuple[str, ...] = ()  # with {term} and {label}, for a sense or a convention
    fact: tuple[str, ...] = ()  # with {term} and {label}, for a fact
    any: tuple[str, ...] = ()  # with {label} alone
    plain: tuple[str, ...] = ()


class Situation(Record):
    """A scripted exchange of everyday assistant work, with replies of both kinds, for the reply reader."""

    request: str
    answer: str
    corrections: tuple[str, ...]
    acceptances: tuple[str, ...]


class Curriculum(Record):
    lesson_sets: tuple[LessonSet, ...]
    corrections: tuple[Family, ...]
    acceptances: tuple[Family, ...]
    chatter: tuple[str, ...]
    situations: tuple[Situation, ...] = ()

    @property
    def episodes(self) -> list[Episode]:
        return [episode for lesson_set in self.lesson_sets for episode in lesson_set.episodes]

    @property
    def groups(self) -> list[str]:
        return sorted({episode.group_id for episode in self.episodes})

    @property
    def has_turns(self) -> bool:
        return any(part.teach_episodes or each.probes for part in self.lesson_sets for each in part.episodes)

"""Lesson sets, episodes and probes, in the shape that users write them."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, StrictBool, ValidationInfo, field_validator

from oczy.core.words import words

Category = Literal["retention", "transfer", "scope", "forgetting"]
MatchMode = Literal["exact", "contains", "sense", "value", "regex"]
Task = Literal["meaning", "chat"]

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


def _compiles(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}") from error
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Pattern = Annotated[Text, AfterValidator(_compiles)]
Label = Annotated[Text, AfterValidator(_gradable)]


def first_quoted(text: str) -> str | None:
    found = _QUOTED.search(text)
    return (found[1] or found[2]).strip(" ,.;:") or None if found else None


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Probe(Record):
    request: Text
    match_mode: MatchMode | None = None  # by default, the task's
    expected: Text
    aliases: tuple[Text, ...] = ()
    rivals: tuple[Label, ...] = ()
    category: Category | None = None

    @field_validator("expected", "aliases")
    @classmethod
    def _usable(cls, value: str | tuple[str, ...], known: ValidationInfo) -> str | tuple[str, ...]:
        check = _compiles if known.data.get("match_mode") == "regex" else _gradable
        return check(value) if isinstance(value, str) else tuple(map(check, value))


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
    teaches: Literal["sense", "fact", "convention", "instruction"] = "sense"
    updates: Text | None = None  # the id of an earlier episode, whose value no longer holds
    statement: Text | None = None  # the lesson as a clause, for the simulated user's chat phrasings
    aliases: tuple[Label, ...] = ()
    rivals: tuple[Label, ...] = ()
    pattern: Pattern | None = None  # grades the initial request, in place of the label

    @property
    def as_probe(self) -> Probe:
        if self.pattern:
            return Probe(request=self.initial_request, expected=self.pattern, match_mode="regex")
        return Probe(
            request=self.initial_request,
            expected=self.corrected_label,
            aliases=self.aliases,
            rivals=self.rivals,
        )

    @property
    def group_id(self) -> str:
        quoted = first_quoted(self.correction_utterance)
        return self.group or (quoted.casefold() if quoted else self.id)

    @property
    def ambiguous(self) -> str | None:
        """The word or phrase that the lesson is about, where the file lets us know it."""
        return self.term or first_quoted(self.correction_utterance)


class Example(Record):
    """A worked example, which comes before every request of its set as an earlier turn."""

    request: Text
    answer: Text
    note: Text | None = None  # shown as a recalled note would be
    note_request: Text | None = None


class LessonSet(Record):
    name: Text
    description: str | None = None
    task: Task = "meaning"
    system: Text | None = None  # by default the task's, as are the examples
    examples: tuple[Example, ...] | None = None
    own_user: StrictBool = False  # each of its groups talks to a memory of its own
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
    fact: tuple[str, ...] = ()  # with {term} and {label}, for a fact; in a chat, with {statement}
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
    chat_corrections: tuple[Family, ...] = ()
    chat_acceptances: tuple[Family, ...] = ()

    @property
    def episodes(self) -> list[Episode]:
        return [episode for lesson_set in self.lesson_sets for episode in lesson_set.episodes]

    @property
    def groups(self) -> list[str]:
        return sorted({episode.group_id for episode in self.episodes})

    @property
    def has_turns(self) -> bool:
        return any(part.teach_episodes or each.probes for part in self.lesson_sets for each in part.episodes)

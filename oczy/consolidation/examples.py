"""What an adapter is trained and tested on: requests, with the assistant's answers while it has its notes.

The assistant's own recall says to which requests a note applies. There the target is the answer with the
note. Everywhere else it is the plain model.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_high
from typing import Literal, NamedTuple

from oczy.agent.agent import Agent, Question
from oczy.agent.memory.notes import Note, Recall
from oczy.agent.prompts import chat_prompt
from oczy.agent.values import FindSpans, Value, stated_values
from oczy.consolidation import requests
from oczy.consolidation.asking import Asker
from oczy.consolidation.uptake import shows, sign_of, uses_note
from oczy.core.markers import without_opening_marker
from oczy.core.progress import progress_bar
from oczy.core.seeding import shuffled
from oczy.core.settings import ExampleSettings
from oczy.model.calls import Completion, Message, Prompt

Role = Literal["taught", "held_out", "anchor", "dropped"]
_HELD_OUT = 2  # paraphrases of a note, but at most a third of them
_CITES = re.compile(r"\b(?:told (?:you|me)|information (?:you )?provided)\b")  # notes that will not be there
_RENAMED = 3  # near misses of a note
_LONG_ANCHOR, _SHORT_ANCHOR = 20, 3  # tokens
_FOR_A_SIGN, _INSTRUCTED, _HELD_OUT_INSTRUCTED = 24, 96, 9  # unrelated requests


class Example(NamedTuple):
    """`taught` answers are learned, and `anchor`s hold the plain model. `dropped` ones ignored their note."""

    role: Role
    note_id: int | None  # that it was written for
    request: str
    answer: str = ""
    ends: bool = True  # or else the answer was cut off
    evidence: str | None = None  # that an answer follows the note: its value, or an instruction's sign


@dataclass
class _Fact:
    """A note that is not standing, and the requests that the model wrote for it."""

    id: int
    text: str
    request: str
    value: Value | None = None
    reworded: list[str] = field(default_factory=list)
    near: list[str] = field(default_factory=list)

    @property
    def evidence(self) -> str | None:
        return self.value.expected if self.value else None

    def is_used(self, request: str, answer: str) -> bool:
        return uses_note(request, answer, self.text, self.evidence)

    def answered(self, request: str, answer: Completion) -> Example:
        text = answer.text.removeprefix("Answer: ")  # which echoes the way that notes are shown
        role: Role = "taught" if self.is_used(request, text) and not _CITES.search(text) else "dropped"
        return Example(role, self.id, request, text, not answer.cut, self.evidence)


class Teacher:
    def __init__(self, agent: Agent, asker: Asker, find: FindSpans, settings: ExampleSettings) -> None:
        assert agent.memory is not None
        self._agent, self._asker, self._find, self._settings = agent, asker, find, settings
        self._notes = list(agent.memory.active.values())
        self._questions: dict[str, Question] = {}

    def examples(self) -> list[Example]:
        facts, unrelated = self._facts(), requests.unrelated()[: self._settings.anchors]
        self._recall(
            [*unrelated, *(it for each in facts for it in (each.request, *each.reworded, *each.near))]
        )
        unrelated = [each for each in unrelated if not self._recalled(each)]
        near = {it: each.id for each in facts for it in each.near if not self._recalled(it)}
        taught = list(self._taught(facts))
        # How an answer opens decides most of it, so many short anchors hold more than a few long ones.
        long = len(unrelated) // 3
        others = self._instructed(unrelated, near) or [
            *self._anchors(dict.fromkeys(unrelated[:long]) | near, _LONG_ANCHOR),
            *self._anchors(dict.fromkeys(unrelated[long:]), _SHORT_ANCHOR),
        ]
        return [*taught, *self._renamed(taught), *others]

    def _facts(self) -> list[_Fact]:
        """Of a long note, its summary. A note that came with no request gets a question for one."""
        clip, markers = self._agent.clip, self._agent.settings.markers
        facts = [
            _Fact(note.id, clip(without_opening_marker(note.summary, markers)), clip(note.request))
            for note in self._notes
            if not note.is_standing
        ]
        stated = [each for each in facts if not each.request]
        asked = requests.questions(self._asker, [each.text for each in stated])
        self._recall(question for own in asked for question in own)
        for fact, own in zip(stated, asked, strict=True):
            fact.request, *fact.reworded = [it for it in own if fact.id in self._recalled(it)] or [""]
        facts = [each for each in facts if each.request]
        values = stated_values([(it.request, it.text) for it in facts], self._find, markers) if facts else []
        own = [each.request for each in facts]
        written = requests.paraphrases(self._asker, own), requests.near_misses(self._asker, own)
        for fact, value, reworded, near in zip(facts, values, *written, strict=True):
            fact.reworded = requests.distinct([*fact.reworded, *reworded], besides=[fact.request])
            fact.value, fact.near = value, requests.distinct(near, besides=[fact.request, *fact.reworded])
        return facts

    def _recall(self, asked: Iterable[str]) -> None:
        if new := [each for each in dict.fromkeys(asked) if each not in self._questions]:
            with progress_bar("recall", len(new), "requests") as done:
                for request in new:
                    self._questions[request] = self._agent.prepare([Message("user", request)])
                    done(1)

    def _recalled(self, request: str) -> list[int]:
        return [each.id for each in self._questions[request].notes if not each.standing]

    def _taught(self, facts: Sequence[_Fact]) -> Iterator[Example]:
        """A near miss to which the note applies is taught too: that is how a convention spreads."""
        asked = []
        for fact in facts:
            reworded, near = (
                [it for it in own if fact.id in self._recalled(it) and not fact.is_used(fact.request, it)]
                for own in (fact.reworded, fact.near)
            )
            held_out = shuffled(reworded, "held out")[: min(_HELD_OUT, (len(reworded) + 1) // 3)]
            for request in held_out or [f"One more question. {fact.request}"]:
                yield Example("held_out", fact.id, request, evidence=fact.evidence)
            asked += [(fact, each) for each in (fact.request, *reworded, *near) if each not in held_out]
        answers = self._answers("teacher", [self._questions[request].prompt for _, request in asked])
        written = defaultdict[int, list[Example]](list)
        for (fact, request), answer in zip(asked, answers, strict=True):
            written[fact.id].append(fact.answered(request, answer))
        ignored = [it for it in facts if it.value and it.value.is_clear and not _usable(it, written[it.id])]
        for fact, answer in zip(
            ignored, self._answers("teacher", list(map(self._led, ignored))), strict=True
        ):
            written[fact.id][0] = fact.answered(fact.request, answer)
        for fact in facts:
            yield from _filled_in(fact, written[fact.id])

    def _led(self, fact: _Fact) -> Prompt:
        """Where the model never used the note, the value stands for it, and opens the answer too."""
        assert fact.evidence is not None
        bare = Recall(fact.id, fact.request, fact.evidence, 1.0, "trace")
        return chat_prompt([Message("user", fact.request)], [bare])._replace(opening=fact.evidence)

    def _renamed(self, examples: Sequence[Example]) -> list[Example]:
        """A taught exchange with another name in it holds the plain model just where the value would come."""
        found = defaultdict[int | None, list[Example]](list)
        for each in shuffled(examples, "renamed", lambda it: it.request):
            if each.role == "taught" and (other := requests.renamed(each.request, each.answer)):
                found[each.note_id].append(Example("anchor", each.note_id, *other, ends=False))
        anchors = [each for own in found.values() for each in own[:_RENAMED]]
        self._recall(each.request for each in anchors)
        return [each for each in anchors if not self._recalled(each.request)]

    def _anchors(self, others: Mapping[str, int | None], tokens: int) -> list[Example]:
        answers = self._asker.answers(
            "anchors", [chat_prompt([Message("user", it)]) for it in others], tokens
        )
        return [
            Example("anchor", note, request, answer.text, not answer.cut)
            for (request, note), answer in zip(others.items(), answers, strict=True)
        ]

    def _instructed(self, unrelated: Sequence[str], near: Iterable[str]) -> list[Example]:
        """A standing instruction applies everywhere, so answers that follow it take the anchors' place."""
        signs = self._signs(unrelated[:_FOR_A_SIGN])
        held = min(_HELD_OUT_INSTRUCTED, len(unrelated) // 4)
        if not (signs and held):
            return []
        examples = [
            Example("held_out", note, request, evidence=sign)
            for note, sign in signs.items()
            for request in unrelated[-held:]
        ]
        asked = [*unrelated[:-held][:_INSTRUCTED], *near]
        answers = self._answers("teacher", [self._questions[each].prompt for each in asked])
        shown = [[note for note, sign in signs.items() if shows(each, sign)] for each in answers]
        usual = median_high(map(len, shown))  # a small model seldom follows all of them at once
        for request, answer, followed in zip(asked, answers, shown, strict=True):
            role: Role = "taught" if len(followed) >= max(1, usual) else "dropped"
            examples += [
                Example(role, note, request, answer.text, not answer.cut, signs[note])
                for note in (followed if role == "taught" else signs)
            ]
        return examples

    def _signs(self, asked: Sequence[str]) -> dict[int, str]:
        def answers(*notes: Note) -> list[Completion]:
            shown = [it for it in self._questions[asked[0]].notes if it.id in {each.id for each in notes}]
            return self._answers("instructions", [chat_prompt([Message("user", it)], shown) for it in asked])

        standing = [each for each in self._notes if each.is_standing] if asked else []
        return {it.id: sign for it in standing if (sign := sign_of(answers(it), answers()))}

    def _answers(self, title: str, prompts: Sequence[Prompt]) -> list[Completion]:
        return self._asker.answers(title, prompts, self._settings.answer_tokens)


def _usable(fact: _Fact, written: Sequence[Example]) -> list[Example]:
    """Answers that would do for any wording of the note's request."""
    return [each for each in written if each.role == "taught" and each.request not in fact.near]


def _filled_in(fact: _Fact, written: Sequence[Example]) -> Iterator[Example]:
    """A wording whose answer was dropped is taught the shortest answer that was not."""
    usable = _usable(fact, written)
    for each in written:
        yield each
        if usable and each.role == "dropped" and each.request not in fact.near:
            yield min(usable, key=lambda it: len(it.answer))._replace(request=each.request)

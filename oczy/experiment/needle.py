"""Generates the needle cases: facts buried in long turns, one of them corrected later."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from oczy.core.resources import bundled
from oczy.core.seeding import rng
from oczy.core.words import content_words
from oczy.experiment.grader import Rubric
from oczy.experiment.lessons import Record

_FACTS = 3
_MARKERS = ("Correction: ", "Wrong: ", "No: ")
_REQUESTS = ("Are you ready for this week's notes?", "Shall I send the rest of them?")


class _Attribute(Record):
    statements: tuple[str, ...]
    corrections: tuple[str, ...]
    direct: tuple[str, ...]
    paraphrases: tuple[str, ...]
    values: tuple[str, ...]


class Material(Record):
    subjects: tuple[str, ...]
    attributes: tuple[_Attribute, ...]
    mentions: tuple[str, ...]
    filler: tuple[str, ...]


class Needle(NamedTuple):
    sentence: str  # the latest that states it
    corrected: bool
    rubrics: dict[str, Rubric]  # by phrasing


@dataclass(frozen=True)
class Case:
    name: str
    marked: bool  # its correction begins with a marker
    needles: list[Needle]
    buried: tuple[list[str], list[str]]  # in each of the two turns: facts, and what looks like them


def load_material() -> Material:
    return Material.model_validate_json((bundled("data") / "bench" / "needle.json").read_bytes())


def write_case(material: Material, number: int, seed: int) -> Case:
    """Every other case has a marker. Each has two rivals: the same facts about another subject."""
    chance = rng(seed, "needle", number)
    subject, other = chance.sample(material.subjects, 2)
    attributes = chance.sample(material.attributes, _FACTS)
    values = [chance.sample(attribute.values, 3) for attribute in attributes]  # true, outdated, the rival's

    def say(templates: Sequence[str], about: str, value: str = "") -> str:
        return chance.choice(templates).format(subject=about, value=value)

    stated = [
        say(each.statements, subject, true) for each, (true, _, _) in zip(attributes, values, strict=True)
    ]
    outdated = say(attributes[0].statements, subject, values[0][1])
    marked = number % 2 == 0
    stated[0] = chance.choice(_MARKERS) * marked + say(attributes[0].corrections, subject, values[0][0])
    rivals = [say(attributes[at].statements, other, values[at][2]) for at in range(2)]
    mentions = [say([template], subject) for template in chance.sample(material.mentions, 2)]
    every_value = frozenset().union(*(content_words(value) for three in values for value in three))

    def rubric(templates: Sequence[str], value: str) -> Rubric:
        request = say(templates, subject)
        return Rubric(request, value, "contains", rival_words=every_value - content_words(value))

    needles = []
    for at, (each, sentence, (value, _, _)) in enumerate(zip(attributes, stated, values, strict=True)):
        rubrics = {"direct": rubric(each.direct, value), "paraphrase": rubric(each.paraphrases, value)}
        needles.append(Needle(_capitalised(sentence), at == 0, rubrics))
    first = list(map(_capitalised, [outdated, stated[1], rivals[1], mentions[0]]))
    second = list(map(_capitalised, [stated[0], stated[2], rivals[0], mentions[1]]))
    return Case(f"needle:{number}", marked, needles, (first, second))


def turns(
    material: Material, case: Case, seed: int, tokens: int, count: Callable[[str], int]
) -> Iterator[tuple[str, str]]:
    """Each turn's request, and a reply with `tokens` tokens of filler around what is buried in it."""
    chance = rng(seed, "filler", case.name, tokens)
    for request, buried in zip(_REQUESTS, case.buried, strict=True):
        parts = _filler(material, chance, tokens, count)
        for sentence in buried:
            parts.insert(chance.randint(0, len(parts)), sentence)
        yield request, " ".join(parts)


def _filler(material: Material, chance: random.Random, tokens: int, count: Callable[[str], int]) -> list[str]:
    parts, supply = [], cycle(chance.sample(material.filler, len(material.filler)))
    while tokens > 0:
        parts.append(next(supply))
        tokens -= count(f" {parts[-1]}")
    return parts


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]

"""Examples about facts, put together from data/notes/templates.json.

A large memory is full of notes in the same words on different subjects, which written examples seldom have.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

from oczy.agent.matcher import Example, Pair
from oczy.core.resources import bundled
from oczy.core.textfile import read_json


def templated(count: int, chance: Random) -> Iterator[Example]:
    """Six for each of so many facts."""
    material = read_json(bundled("data") / "notes" / "templates.json")
    for _ in range(count):
        yield from _about_a_fact(material, chance.choice(material["kinds"]), chance)


def _about_a_fact(material: dict[str, Any], kind: dict[str, Any], chance: Random) -> Iterator[Example]:
    at = chance.randrange(len(kind["subjects"]))
    subject = kind["subjects"][at]
    other = kind["subjects"][at - chance.choice([1, 1, 5, 9])]  # neighbours often share a word
    attribute, aspect = chance.sample(kind["attributes"], 2)
    value, wrong = chance.sample(attribute["values"], 2)

    def ask(about: str, of: dict[str, Any] = attribute) -> str:
        return str(chance.choice(of["questions"]).format(subject=about))

    def say(templates: str, what: str) -> str:
        return str(chance.choice(material[templates]).format(value=what))

    note = request, text = ask(subject), say("corrections", value)
    for _ in range(2):
        yield Pair("applies", note, (ask(subject), "")), True
    twins = request.replace(subject, other), ask(other)
    yield Pair("applies", note, (chance.choice([*twins, ask(subject, aspect)]), "")), False
    unrelated = [
        (chance.choice(twins), text),
        (chance.choice(twins), text.replace(value, wrong)),
        (ask(subject, aspect), text.replace(value, chance.choice(aspect["values"]))),
    ]
    yield Pair("replaces", note, chance.choice(unrelated)), False
    if chance.random() < 0.5:
        yield Pair("replaces", note, (ask(subject), say("corrections", wrong))), True
    else:
        yield Pair("informs", (request, say("answers", value)), (say("confirmations", value), "")), False
    answer = say("shrugs" if chance.random() < 0.25 else "answers", wrong)
    yield Pair("informs", (request, answer), (value if chance.random() < 0.1 else text, "")), True

"""The model-written, model-labelled examples in data/notes, as pairs with their answers."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, Literal

import numpy as np

from oczy.agent.matcher import Example, Pair
from oczy.agent.matcher.templated import templated
from oczy.core.resources import bundled
from oczy.core.seeding import rng
from oczy.model.encoders import embed

Record = dict[str, Any]
_HELD_OUT = 16  # one record in so many
_STRANGERS = 0.2  # of the asks, those that also meet a note of another record
_NEAREST = 4
_NEGATIVES = 0.6  # of the written pairs of notes that do not bear on each other, those in one epoch
_FACTS = 700  # from templates, in one epoch
_OF_THE_READER = {"none": 500, "complaint": 250, "correction": 250, "statement": 100}  # in one epoch
_READER_WORDS = 60
_TOO_ALIKE = 0.7  # cosine, above which another record's note may well apply


def examples(part: Literal["train", "dev"], epoch: int = 0) -> list[Example]:
    """Those that are sampled or put together differ from epoch to epoch."""
    records = [
        json.loads(line)
        for path in sorted((bundled("data") / "notes").glob("*.jsonl"))
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if (number % _HELD_OUT == 0) == (part == "dev")
    ]
    written = [each for record in records for each in _written(record)]
    chance = rng("matcher", part, epoch)
    mixed = list(_mixed([each for each in records if "notes" in each], chance))
    if part == "dev":
        return [*written, *mixed]
    kept = [
        (pair, holds)
        for pair, holds in written
        if holds or pair.relation in ("informs", "refers") or chance.random() < _NEGATIVES
    ]
    return [*kept, *mixed, *templated(_FACTS, chance), *_of_the_reader(chance)]


def _written(record: Record) -> Iterator[Example]:
    for reply, label in record.get("replies", ()):
        yield Pair("informs", tuple(record["exchange"]), (reply, "")), label != "none"
        if label != "none":
            yield Pair("stands", tuple(record["exchange"]), (reply, "")), label == "rule"
    for at, (request, answer) in enumerate(record.get("turns", ())):
        for message, turn in record["messages"]:
            yield Pair("refers", (request, answer), (message, "")), turn == at
    for at, note in enumerate(_notes(record)):
        for ask, applying in record["asks"]:
            yield Pair("applies", note, (ask, "")), at in applying
        for request, text, replaced in record["later"]:
            yield Pair("replaces", note, (request, text)), at in replaced


def _of_the_reader(chance: Random) -> Iterator[Example]:
    """Its training data have the many ways in which a message holds no fact."""
    by_kind = defaultdict(list)
    for path in sorted((bundled("data") / "replies" / "train").glob("*.jsonl")):
        for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            request, answer = record["turns"][-1] if record["turns"] else ("", "")
            for reply in record["replies"]:
                if len(f"{request} {answer} {reply['text']}".split()) < _READER_WORDS:
                    by_kind[reply["kind"]].append(Pair("informs", (request, answer), (reply["text"], "")))
    for kind, count in _OF_THE_READER.items():
        yield from (
            (pair, kind in ("correction", "statement")) for pair in chance.sample(by_kind[kind], count)
        )


def _notes(record: Record) -> list[tuple[str, str]]:
    return [(note["request"], note["text"]) for note in record.get("notes", ())]


def _mixed(records: Sequence[Record], chance: Random) -> Iterator[Example]:
    """What recall meets most: a note's own request, and the nearest notes on other subjects."""
    notes = [(at, note) for at, record in enumerate(records) for note in _notes(record)]
    asks = [(at, ask) for at, record in enumerate(records) for ask, _ in record["asks"]]
    asks = chance.sample(asks, round(len(asks) * _STRANGERS))
    cosines = embed([ask for _, ask in asks]) @ embed([" ".join(note) for _, note in notes]).T
    for (own, ask), row in zip(asks, cosines, strict=True):
        others = [at for at in np.argsort(-row)[:32] if notes[at][0] != own and row[at] < _TOO_ALIKE]
        yield Pair("applies", notes[chance.choice(others[:_NEAREST])][1], (ask, "")), False
    for record in records:
        own_notes = _notes(record)
        needed = sorted({at for _, applying in record["asks"] for at in applying})
        if needed and (note := own_notes[chance.choice(needed)])[0] and chance.random() < 0.5:
            yield Pair("applies", note, (note[0], "")), True

"""The model-written, model-labelled examples in data/notes, as pairs with their answers."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np

from oczy.agent.matcher import Example, Pair, Relation
from oczy.agent.matcher.templated import templated
from oczy.core.resources import bundled
from oczy.core.seeding import rng
from oczy.model.encoders import embed

Record = dict[str, Any]
Part = Literal["train", "dev"]
_HELD_OUT = 16  # one record in so many
_STRANGERS = 0.2  # of the asks, those that also meet a note of another record
_NEAREST = 4
_NEGATIVES = 0.6  # of the written pairs of notes that do not bear on each other, those in one epoch
_FACTS = 700  # from templates, in one epoch
_OF_THE_READER = {"none": 500, "complaint": 250, "correction": 250, "statement": 100}  # in one epoch
_WITHDRAWALS = {"retraction": 100, "complaint": 150, "none": 150, "correction": 50}  # of the reader, likewise
_REPEATED = 14000  # of the first round's examples, in one epoch of the second
_UPDATES = 900  # later notes that meet a note of another record, in one epoch of the second round
_READER_WORDS = 60
_TOO_ALIKE = 0.7  # cosine, above which another record's note may well apply
_SAME_MATTER = 0.5  # and above which it may well be replaced


def first_round(part: Part, epoch: int = 0) -> list[Example]:
    """Those that are sampled or put together differ from epoch to epoch."""
    records = _records(bundled("data") / "notes", part)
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
    informing = _of_the_reader("informs", _OF_THE_READER, ("correction", "statement"), chance)
    return [*kept, *mixed, *templated(_FACTS, chance), *informing]


def second_round(part: Part, epoch: int = 0) -> list[Example]:
    """What the first leaves weak, among enough of its examples that the rest is kept."""
    records = _records(bundled("data") / "notes" / "second", part)
    chance = rng("matcher", "second", part, epoch)
    noted = [each for each in [*records, *_records(bundled("data") / "notes", part)] if "notes" in each]
    own = [*(each for record in records for each in _written(record)), *_other_updates(noted, chance)]
    if part == "dev":
        return own
    withdrawing = _of_the_reader("withdraws", _WITHDRAWALS, ("retraction",), chance)
    return [*own, *withdrawing, *chance.sample(first_round(part, epoch), _REPEATED)]


def _records(folder: Path, part: Part) -> list[Record]:
    return [
        json.loads(line)
        for path in sorted(folder.glob("*.jsonl"))
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if (number % _HELD_OUT == 0) == (part == "dev")
    ]


def _written(record: Record) -> Iterator[Example]:
    for reply, label in record.get("replies", ()):
        yield Pair("informs", tuple(record["exchange"]), (reply, "")), label != "none"
        if label != "none":
            yield Pair("stands", tuple(record["exchange"]), (reply, "")), label == "rule"
    for reply, withdraws in record.get("withdrawals", ()):
        yield Pair("withdraws", tuple(record["exchange"]), (reply, "")), withdraws
    for at, (request, answer) in enumerate(record.get("turns", ())):
        for message, turn in record["messages"]:
            yield Pair("refers", (request, answer), (message, "")), turn == at
    for at, note in enumerate(_notes(record)):
        for ask, applying in record["asks"]:
            yield Pair("applies", note, (ask, "")), at in applying
        for request, text, replaced in record["later"]:
            yield Pair("replaces", note, (request, text)), at in replaced


def _of_the_reader(
    relation: Relation, counts: Mapping[str, int], holding: Collection[str], chance: Random
) -> Iterator[Example]:
    """Its training data have the many ways in which a message teaches nothing."""
    by_kind = defaultdict(list)
    for path in sorted((bundled("data") / "replies" / "train").glob("*.jsonl")):
        for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            request, answer = record["turns"][-1] if record["turns"] else ("", "")
            for reply in record["replies"]:
                if len(f"{request} {answer} {reply['text']}".split()) < _READER_WORDS:
                    by_kind[reply["kind"]].append(Pair(relation, (request, answer), (reply["text"], "")))
    for kind, count in counts.items():
        yield from ((pair, kind in holding) for pair in chance.sample(by_kind[kind], count))


def _notes(record: Record) -> list[tuple[str, str]]:
    return [(note["request"], note["text"]) for note in record.get("notes", ())]


def _mixed(records: Sequence[Record], chance: Random) -> Iterator[Example]:
    """What recall meets most: a note's own request, and the nearest notes on other subjects."""
    asks = [(at, (ask, "")) for at, record in enumerate(records) for ask, _ in record["asks"]]
    asks = chance.sample(asks, round(len(asks) * _STRANGERS))
    yield from _strangers("applies", records, asks, _TOO_ALIKE, chance)
    for record in records:
        own_notes = _notes(record)
        needed = sorted({at for _, applying in record["asks"] for at in applying})
        if needed and (note := own_notes[chance.choice(needed)])[0] and chance.random() < 0.5:
            yield Pair("applies", note, (note[0], "")), True


def _other_updates(records: Sequence[Record], chance: Random) -> Iterator[Example]:
    """What writing meets most: a message that sounds like an update, and a note on another matter."""
    later = [(at, (each[0], each[1])) for at, it in enumerate(records) for each in it["later"] if each[2]]
    later = chance.sample(later, min(_UPDATES, len(later)))
    return _strangers("replaces", records, later, _SAME_MATTER, chance)


def _strangers(
    relation: Relation,
    records: Sequence[Record],
    messages: Sequence[tuple[int, tuple[str, str]]],
    most: float,
    chance: Random,
) -> Iterator[Example]:
    """Each record's message with one of the nearest notes of others, whose cosine is under `most`."""
    notes = [(at, note) for at, record in enumerate(records) for note in _notes(record)]
    said = embed([" ".join(message).strip() for _, message in messages])
    cosines = said @ embed([" ".join(note) for _, note in notes]).T
    for (own, message), row in zip(messages, cosines, strict=True):
        others = (at for at in np.argsort(-row) if notes[at][0] != own and row[at] < most)
        yield Pair(relation, notes[chance.choice(list(islice(others, _NEAREST)))][1], message), False

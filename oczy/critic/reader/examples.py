"""The model-written, model-labelled examples in data/replies and data/pairs."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from oczy.core.resources import bundled
from oczy.critic.reader.packing import Case

Part = Literal["train", "dev", "test"]


class Example(NamedTuple):
    case: Case
    labels: list[set[str]]  # of each message
    position: int = 0  # of the turn in its conversation


def reply_examples(part: Part) -> list[Example]:
    """A conversation's opening message follows an empty request and answer."""
    return [
        Example(
            Case(tuple(each["turns"][-1] if each["turns"] else ("", "")), _texts(each["replies"])),
            [{f"{reply['kind']} {reply['outcome']}"} for reply in each["replies"]],
            len(each["turns"]) - 1,
        )
        for each in _records("replies", part)
    ]


def pair_examples(part: Part) -> list[Example]:
    return [
        Example(
            Case((each["request"], each["answer"], each["correction"]), _texts(each["next_answers"])),
            [{*it["faults"], *["needs_history"] * each["needs_history"]} for it in each["next_answers"]],
        )
        for each in _records("pairs", part)
    ]


def _texts(messages: list[dict[str, Any]]) -> tuple[str, ...]:
    return tuple(each["text"] for each in messages)


def _records(folder: str, part: Part) -> Iterator[dict[str, Any]]:
    for path in sorted((bundled("data") / folder / part).glob("*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            yield from map(json.loads, lines)

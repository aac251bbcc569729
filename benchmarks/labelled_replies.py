"""Labelled replies to judge a reader on: one half of a file of logs, or a part of data/replies."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from oczy.core.seeding import shuffled
from oczy.core.turns import Exchange
from oczy.critic.reader.examples import Part, reply_examples
from oczy.datasets.dataset import open_dataset
from oczy.ingest.importing import import_logs


class Labelled(NamedTuple):
    group: str
    exchange: Exchange
    corrected: bool
    kind: str | None = None


def bundled_part(part: Part) -> list[Labelled]:
    return [
        Labelled(str(number), Exchange(*example.case.context, text), outcome == "corrected", kind)  # type: ignore[call-arg]
        for number, example in enumerate(reply_examples(part))
        for text, (label,) in zip(example.case.messages, example.labels, strict=True)
        for kind, outcome in [label.split()]
    ]


def half_of(path: Path, half: Literal["dev", "test"]) -> list[Labelled]:
    """A fixed hash of its id puts each conversation in one half."""
    with TemporaryDirectory() as home:
        import_logs(Path(home), "logs", [path])
        with open_dataset(Path(home), "logs") as dataset:
            turns = list(dataset.turns())
    return [
        Labelled(it.conversation_id, Exchange(it.request, it.answer, it.reply), it.outcome == "corrected")
        for it in turns
        if it.reply and it.outcome and half == _half(it.conversation_id)
    ]


def thinned(replies: list[Labelled], most: int | None) -> list[Labelled]:
    """At most so many of each outcome, in their order."""
    rows = shuffled(range(len(replies)), "thinned")
    kept = [[row for row in rows if replies[row].corrected == it][:most] for it in (True, False)]
    return [replies[row] for row in sorted(kept[0] + kept[1])]


def _half(conversation: str) -> str:
    return "test" if int(hashlib.md5(conversation.encode()).hexdigest()[:8], 16) % 2 else "dev"

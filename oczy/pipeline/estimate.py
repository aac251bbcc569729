"""What reading a dataset's new turns would cost, without running the model."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.filesize import decimal

from oczy.core.settings import Settings
from oczy.datasets.shards import stored_readings
from oczy.pipeline.sources import Sources
from oczy.stages.logs.readings import wanted_readings
from oczy.stages.scan import read

_FLOAT_BYTES = 4
_READING_BYTES = 400  # the bundled reader's scores and its vector, rounded


class Estimate(NamedTuple):
    turns: int
    model_calls: int
    labelled_calls: int  # those that go first
    disk_bytes: int  # of the new shards, before compression

    def lines(self) -> Iterator[str]:
        yield (
            f"{self.model_calls} of {self.turns} turns are not read yet, {self.labelled_calls} of them "
            f"labelled. They take one model call each, and about {decimal(self.disk_bytes)} of disk "
            "for their vectors."
        )


def estimate(sources: Sources, settings: Settings, *, forced: bool) -> Estimate:
    stored = {} if forced else stored_readings(sources.logs.shards)
    if settings.scan.enabled:
        turns = read.wanted_readings(sources.logs)
        new = [turn for reading, turn in turns.items() if reading not in stored and turn.reply is not None]
        text = sum(len(f"{turn.request}{turn.answer}{turn.reply}".encode()) for turn in new)
        labelled = sum(turn.outcome is not None for turn in new)
        return Estimate(len(turns), len(new), labelled, text + _READING_BYTES * len(new))
    with sources.backends.open(None) as model:
        wanted, width = wanted_readings(sources.logs, settings, model.reader), model.reader.width
    missing = [each for each in wanted if each.reading not in stored]
    size = 0
    for each in missing:
        said = each.conversation[each.at]
        states = len(settings.model.layers) + len(said.replies) * len(settings.model.reply_layers)
        size += states * width * _FLOAT_BYTES + sum(len(text.encode()) for text in (*said[:2], *said.replies))
    return Estimate(len(wanted), len(missing), sum(each.turn.outcome is not None for each in missing), size)

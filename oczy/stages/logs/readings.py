"""Finds the turns of a dataset that no shard holds yet, and reads those through the model."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oczy.core.errors import OczyError
from oczy.core.markers import strip_markers
from oczy.core.progress import progress_bar
from oczy.core.settings import Settings
from oczy.critic.reading import Framed, Said, frame, tokens_needed
from oczy.datasets.dataset import LogTurn
from oczy.datasets.shards import write_shard
from oczy.datasets.snapshot import Snapshot
from oczy.model.calls import Vector
from oczy.model.seams import StateReader
from oczy.store.code import lasting_code_digests
from oczy.store.digests import digest

_SHARD_TURNS = 512
_READING_SETTINGS = {
    "model": {"layers", "reply_layers", "pooling", "chat_template"},
    "logs": {"history_tokens", "message_tokens"},
}


class Wanted(NamedTuple):
    turn: LogTurn
    reading: str
    conversation: Sequence[Said]
    at: int  # the place of the turn in it


@dataclass
class _Branch:
    digest: str
    said: list[Said]


def wanted_readings(snapshot: Snapshot, settings: Settings, model: StateReader) -> list[Wanted]:
    """A reading's key leaves out the label and the user's other columns, so changing those costs nothing."""
    if tokens_needed(settings.logs) > settings.model.context:
        raise OczyError(
            f"logs.history_tokens and logs.message_tokens allow prompts of {tokens_needed(settings.logs)} "
            f"tokens, but model.context is {settings.model.context}; lower them or raise it"
        )
    values = {
        name: getattr(settings, name).model_dump(include=kept) for name, kept in _READING_SETTINGS.items()
    }
    method = digest([model.identity, lasting_code_digests("oczy.critic.reading"), values])
    wanted = []
    for conversation_id, group in groupby(snapshot.turns, lambda turn: turn.conversation_id):
        main = branch = _Branch(digest([method, conversation_id]), [])
        for turn in group:
            if not turn.is_regenerated:
                branch = main
            elif branch is main or turn.request not in branch.said[-1].replies:
                branch = _Branch(main.digest, main.said.copy())  # it is no part of a later turn's history
            replies = (
                () if turn.reply is None else (turn.reply, strip_markers(turn.reply, settings.markers).text)
            )
            said = Said(turn.request, turn.answer, tuple(dict.fromkeys(replies)))
            branch.digest = digest([branch.digest, said.request, said.answer])
            if turn.turn_id not in snapshot.left_out:
                reading = digest([branch.digest, said.replies])[:32]
                wanted.append(Wanted(turn, reading, branch.said, len(branch.said)))
            branch.said.append(said)
    return wanted


def read_into_shards(
    missing: Sequence[Wanted], folder: Path, settings: Settings, model: StateReader, *, deadline: float | None
) -> Iterator[dict[str, Path]]:
    """Labelled turns first. Yields where the readings are, shard by shard, until the deadline has passed."""
    ordered = sorted(missing, key=lambda each: each.turn.outcome is None)
    layers = list(dict.fromkeys(map(_typed, (*settings.model.layers, *settings.model.reply_layers))))
    picks = [
        [layers.index(_typed(layer)) for layer in own]
        for own in (settings.model.layers, settings.model.reply_layers)
    ]
    with progress_bar("encode", len(ordered), "turns") as done:
        for start in range(0, len(ordered), _SHARD_TURNS):
            part = list(_framed(ordered[start : start + _SHARD_TURNS], settings, model))
            runs = groupby(part, lambda pair: (pair[0].turn.conversation_id, pair[1].history_from))
            passes = [[framed.prompts for _, framed in run] for _, run in runs]
            rows: list[dict[str, Any]] = []
            late = False
            for batch in model.read(passes, [layer for layer, _ in layers]):
                rows += [_row(*part[index], states, *picks) for index, states in enumerate(batch, len(rows))]
                done(len(batch))
                if late := bool(rows) and deadline is not None and time.monotonic() > deadline:
                    break
            yield dict.fromkeys((row["reading"] for row in rows), write_shard(folder, rows))
            if late:
                return


def _typed(layer: int | float) -> tuple[int | float, type]:
    """Block 1 and the fraction 1.0 are equal as numbers."""
    return layer, type(layer)


def _framed(
    part: Sequence[Wanted], settings: Settings, model: StateReader
) -> Iterator[tuple[Wanted, Framed]]:
    for _, group in groupby(part, lambda each: (id(each.conversation), each.turn.outcome is None)):
        turns = list(group)
        frames = list(frame(turns[0].conversation[: turns[-1].at + 1], model, settings.logs))
        yield from ((each, frames[each.at]) for each in turns)


def _row(
    wanted: Wanted, framed: Framed, states: Sequence[Vector], layers: list[int], reply_layers: list[int]
) -> dict[str, Any]:
    turn, replies = wanted.turn, wanted.conversation[wanted.at].replies
    reply_hidden, stripped_hidden, *_ = [*(np.ravel(each[reply_layers]) for each in states[1:]), None, None]
    return turn._asdict() | {
        "reading": wanted.reading,
        "group_id": turn.conversation_id,
        "stripped_reply": replies[1] if len(replies) > 1 else None,
        "history_turns": wanted.at - framed.history_from,
        "text_cut": framed.cut,
        "hidden": np.ravel(states[0][layers]),
        "reply_hidden": reply_hidden,
        "stripped_hidden": stripped_hidden,
    }

"""Reads the dataset's new replies with the bundled reader, into shards, and scores every turn from those."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from oczy.core.errors import OutOfTime
from oczy.core.markers import has_marker
from oczy.core.progress import progress_bar
from oczy.core.replies import KIND_COLUMNS
from oczy.core.resources import bundled
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.critic.reader import REPLIES
from oczy.datasets.dataset import LogTurn
from oczy.datasets.shards import stored_readings, write_shard
from oczy.datasets.snapshot import Snapshot
from oczy.model.seams import Usage
from oczy.stages.io import Inputs, Output
from oczy.store.code import lasting_code_digests
from oczy.store.digests import digest, file_digest
from oczy.store.parquet import arrow_table
from oczy.store.schemas import READ_SHARD, SCORES
from oczy.store.shard_lists import list_shards

if TYPE_CHECKING:
    from oczy.critic.reader.replies import Reading

_SHARD_TURNS = 256  # the most that a kill can lose
_VECTOR_STEPS = 256  # rounded so, a vector compresses to a fifth, and its cosines move by about 0.001
_SCORED = ["p_correction", "reply_kind", *KIND_COLUMNS]


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    logs = inputs.logs
    wanted = wanted_readings(logs)
    shard_of = {} if inputs.forced else stored_readings(logs.shards)
    if missing := [(reading, turn) for reading, turn in wanted.items() if reading not in shard_of]:
        shard_of |= _read(sorted(missing, key=lambda pair: pair[1].outcome is None), inputs)
    if unread := [turn.turn_id for reading, turn in missing if reading not in shard_of]:
        raise OutOfTime(unread)
    used = {reading: shard_of[reading] for reading in wanted}
    rows = (
        turn._asdict() | {"group_id": turn.conversation_id, "reading": reading, "shard": used[reading].stem}
        for reading, turn in wanted.items()
    )
    out.write("log_turns", rows)
    out.write("scores", _scores(wanted, used, settings))
    pools = ({"turn_id": turn.turn_id, "pool": logs.pools.get(turn.turn_id)} for turn in wanted.values())
    out.write("pools", pools)
    list_shards(out.folder, logs.name, (path.stem for path in used.values()))


def wanted_readings(logs: Snapshot) -> dict[str, LogTurn]:
    """By a key that leaves out the label and the user's other columns, so changing those costs nothing."""
    method = digest(
        [file_digest(bundled("data") / REPLIES), lasting_code_digests("oczy.critic.reader.replies")]
    )
    return {
        digest([method, turn.turn_id, turn.request, turn.answer, turn.reply])[:32]: turn
        for turn in logs.turns
        if turn.turn_id not in logs.left_out
    }


def _read(missing: Sequence[tuple[str, LogTurn]], inputs: Inputs) -> dict[str, Path]:
    """Where the readings are, of those that there was time for."""
    from oczy.critic.reader.replies import Reader

    reader, shard_of = Reader(), dict[str, Path]()
    with progress_bar("read", sum(turn.reply is not None for _, turn in missing), "replies") as done:
        for start in range(0, len(missing), _SHARD_TURNS):
            part, started = dict(missing[start : start + _SHARD_TURNS]), time.monotonic()
            rows = {reading: _unread_row(reading, turn) for reading, turn in part.items()}
            asked = {
                reading: Exchange(turn.request, turn.answer, turn.reply)
                for reading, turn in part.items()
                if turn.reply is not None
            }
            for reading, read in zip(asked, reader.read(list(asked.values()), done), strict=True):
                rows[reading] |= _columns(read)
            table = arrow_table(READ_SHARD, list(rows.values()))
            shard_of |= dict.fromkeys(rows, write_shard(inputs.logs.shards, table))
            inputs.count(Usage(time.monotonic() - started, len(asked), len(asked), len(asked)))
            if inputs.deadline is not None and time.monotonic() > inputs.deadline:
                break
    return shard_of


def _unread_row(reading: str, turn: LogTurn) -> dict[str, Any]:
    own = {"reading": reading, "group_id": turn.conversation_id, "history_turns": 0, "text_cut": False}
    return READ_SHARD.blank | turn._asdict() | own


def _columns(read: "Reading") -> dict[str, Any]:
    subject = (read.subject * _VECTOR_STEPS).round() / _VECTOR_STEPS
    scored = dict(zip(_SCORED, (read.p_correction, read.kind, *read.p_kinds.values()), strict=True))
    return scored | {"text_cut": read.cut, "subject": subject}


def _scores(
    wanted: Mapping[str, LogTurn], shard_of: Mapping[str, Path], settings: Settings
) -> Iterator[dict[str, Any]]:
    found = {
        reading: values
        for path in set(shard_of.values())
        for reading, *values in zip(
            *pq.read_table(path, columns=["reading", *_SCORED]).to_pydict().values(), strict=True
        )
        if shard_of.get(reading) == path
    }
    for reading, turn in wanted.items():
        marked = None if turn.reply is None else has_marker(turn.reply, settings.markers)
        own = {"turn_id": turn.turn_id, "group_id": turn.conversation_id, "has_marker": marked}
        yield SCORES.blank | own | dict(zip(_SCORED, found[reading], strict=True))

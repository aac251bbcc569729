"""Reads the dataset's new turns through the model, and lists which shard holds each turn."""

from pathlib import Path

from oczy.errors import OutOfTime
from oczy.logs.encoding import read_into_shards, wanted_readings
from oczy.logs.shards import count_cut, stored_readings
from oczy.progress import notice
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_batches
from oczy.store.schemas import LOG_TURNS
from oczy.store.sharing import list_shards


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    logs, model = inputs.logs, inputs.reader
    wanted = wanted_readings(logs, settings, model)
    shard_of = {} if inputs.forced else stored_readings(logs.shards)
    missing = [each for each in wanted if each.reading not in shard_of]
    for stored in read_into_shards(missing, logs.shards, settings, model, deadline=inputs.deadline):
        shard_of |= stored
        if not inputs.forced:  # a forced build that is interrupted has only its calls to resume from
            model.drop_cached_calls()
    if unread := [each.turn.turn_id for each in missing if each.reading not in shard_of]:
        raise OutOfTime(unread)
    rows = (
        {
            "turn_id": turn.turn_id,
            "group_id": turn.conversation_id,
            "position": turn.position,
            "outcome": turn.outcome,
            "label_source": turn.label_source,
            "extra": turn.extra,
            "reading": reading,
            "shard": shard_of[reading].stem,
        }
        for turn, reading, *_ in wanted
    )
    write_batches(out, LOG_TURNS, rows)
    used = {each.reading: shard_of[each.reading] for each in wanted}
    list_shards(out, logs.name, (path.stem for path in used.values()))
    if cut := count_cut(used):
        notice(f"encode: {cut} of {len(wanted)} turns have a message that was cut at logs.message_tokens")

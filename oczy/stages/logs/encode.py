"""Reads the dataset's new turns through the model, and lists which shard holds each turn."""

from oczy.core.errors import OutOfTime
from oczy.core.progress import notice
from oczy.core.settings import Settings
from oczy.datasets.shards import count_cut, stored_readings
from oczy.stages.io import Inputs, Output
from oczy.stages.logs.readings import read_into_shards, wanted_readings
from oczy.store.shard_lists import list_shards


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    logs, model = inputs.logs, inputs.model.reader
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
        turn._asdict()
        | {"group_id": turn.conversation_id, "reading": reading, "shard": shard_of[reading].stem}
        for turn, reading, *_ in wanted
    )
    out.write("log_turns", rows)
    used = {each.reading: shard_of[each.reading] for each in wanted}
    list_shards(out.folder, logs.name, (path.stem for path in used.values()))
    if cut := count_cut(used):
        notice(f"encode: {cut} of {len(wanted)} turns have a message that was cut at logs.message_tokens")

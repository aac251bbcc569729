"""Lists the corrections, each with its topic and its mistake. A label outranks the reader."""

from typing import Any

import numpy as np
import polars as pl

from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.scan.topics import Correction, place
from oczy.stages.io import Inputs, Output
from oczy.store.shard_lists import shards_of

_READ = ["reading", *Exchange._fields, "p_correction", "reply_kind", "subject"]


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    rows = _corrected(inputs, settings.scan.threshold)
    corrections = [
        Correction(
            row["group_id"], row["position"], Exchange(*(row[it] for it in Exchange._fields)), row["subject"]
        )
        for row in rows
    ]
    placed = place(corrections, settings.scan)
    out.write("corrections", (row | each._asdict() for row, each in zip(rows, placed, strict=True)))


def _corrected(inputs: Inputs, threshold: float) -> list[dict[str, Any]]:
    """A shard at a time, so that only the corrections' text and vectors are held."""
    listed = inputs.read("read", "log_turns").drop("extra").partition_by("shard", as_dict=True)
    corrected = (pl.col("outcome") == "corrected").fill_null(pl.col("p_correction") >= threshold)
    rows = []
    for path in shards_of(inputs.artifacts["read"]):
        turns = listed[path.stem,].join(pl.read_parquet(path, columns=_READ, glob=False), on="reading")
        for row in turns.filter(corrected, pl.col("reply").is_not_null()).iter_rows(named=True):
            rows.append(row | {"subject": np.array(row["subject"], np.float32)})
    return sorted(rows, key=lambda row: (row["group_id"], row["position"]))

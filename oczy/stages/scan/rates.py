"""Puts each turn in its week and its slices, and stores the rates, topics and mistakes that sql/ defines."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from oczy.core.settings import Settings
from oczy.metrics.measure import measured
from oczy.scan.columns import Columns
from oczy.stages.io import Inputs, Output
from oczy.store.schemas import POOLS, TURN_SLICES

_OWN_SLICES = ("all", "week")


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    out.write(TURN_SLICES.name, _slices(inputs, settings))
    names = [table.name for table in out.tables if table is not TURN_SLICES]
    tables = {**inputs.tables, POOLS: [inputs.artifacts["read"]], TURN_SLICES: [out.folder]}
    scan = settings.scan
    with measured(
        tables, settings, only=names, threshold=scan.threshold, random_labels=list(scan.random_labels)
    ) as connection:
        for name in names:
            out.write(name, connection.table(name).to_arrow_table().to_pylist())


def _slices(inputs: Inputs, settings: Settings) -> Iterator[dict[str, Any]]:
    turns = inputs.read("read", "log_turns")
    columns = Columns(turns.select("group_id", "position", "extra").iter_rows(), settings.scan)
    times, sources = columns.times()
    slices: dict[str, list[Any]] = {"all": ["all"] * len(times)}
    if any(times):
        slices["week"] = [time and f"{time - timedelta(time.weekday()):%F}" for time in times]
    slices |= {
        f"imported_{name}" if name in _OWN_SLICES else name: it for name, it in columns.slices().items()
    }
    for name, values in slices.items():
        for turn_id, time, source, value in zip(turns["turn_id"], times, sources, values, strict=True):
            yield dict(zip(TURN_SLICES.columns, (turn_id, time, source, name, value), strict=True))

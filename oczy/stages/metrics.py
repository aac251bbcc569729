"""Stores the metrics and verdicts that sql/ defines."""

from pathlib import Path

from oczy.results.measure import measured
from oczy.settings import Settings
from oczy.stages.inputs import Inputs
from oczy.store.parquet import write_table
from oczy.store.schemas import METRIC_SLICES, METRICS, VERDICTS


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    with measured(inputs.artifacts, settings) as connection:
        for table in (METRICS, METRIC_SLICES, VERDICTS):
            write_table(out, table, connection.table(table.name).to_arrow_table().to_pylist())

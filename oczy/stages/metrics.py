"""Stores the metrics and verdicts that sql/ defines."""

from oczy.core.settings import Settings
from oczy.metrics.measure import measured
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    with measured(inputs.tables, settings, only=[table.name for table in out.tables]) as connection:
        for table in out.tables:
            out.write(table.name, connection.table(table.name).to_arrow_table().to_pylist())

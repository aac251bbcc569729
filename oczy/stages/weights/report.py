"""Writes a consolidation's report: the gate's verdict, and which notes took."""

from oczy.core.settings import Settings
from oczy.metrics.measure import measured
from oczy.report.bench_panels import section
from oczy.report.benches import GATE
from oczy.report.figures import read_figures
from oczy.report.gate import read_gate
from oczy.report.page import write_page
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    with measured(inputs.tables, settings, only=["sampled_turns"]) as connection:
        figures = section("gate", GATE, read_figures(connection))
    write_page(
        out.folder, "gate.html.jinja", settings, gate=read_gate(inputs.artifacts["gate"]), figures=figures
    )

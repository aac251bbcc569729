"""Writes the benchmarks' report."""

from oczy.core.settings import Settings
from oczy.metrics.measure import measured
from oczy.report.bench_panels import section
from oczy.report.benches import LAYOUTS
from oczy.report.figures import read_figures
from oczy.report.page import write_page
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    with measured(inputs.tables, settings, only=["sampled_turns"]) as connection:
        figures = read_figures(connection)
    sections = [section(name, LAYOUTS[name], figures) for name in LAYOUTS if name in inputs.artifacts]
    write_page(out.folder, "bench.html.jinja", settings, figures=figures, sections=sections)

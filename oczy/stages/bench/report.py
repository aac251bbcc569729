"""Writes the benchmarks' report."""

from pathlib import Path

from oczy.report.bench_page import render
from oczy.settings import Settings
from oczy.stages.inputs import Inputs


def build(settings: Settings, inputs: Inputs, out: Path) -> None:
    (out / "report.html").write_bytes(render(inputs.artifacts, settings).encode("utf-8"))

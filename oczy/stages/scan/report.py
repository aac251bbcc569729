"""Writes the page of a scan."""

from functools import partial

from oczy.core.settings import Settings
from oczy.report import findings as words
from oczy.report.findings import read_findings
from oczy.report.page import write_page
from oczy.report.scan_charts import bar_heights, calendar, weekly_chart
from oczy.stages.io import Inputs, Output


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    findings = read_findings(inputs.artifacts)
    slices = findings.slices()
    weeks = slices.pop("week", [])
    dated = [each for each in weeks if each["slice_value"]]
    write_page(
        out.folder,
        "scan.html.jinja",
        settings,
        findings=findings,
        words=words,
        weeks=weeks,
        weekly_chart=weekly_chart(dated) if dated else None,
        bar_heights=partial(bar_heights, mondays=calendar(dated)),
        slices=slices,
        checks={(it["metric"], it["subject"]): it for it in findings.metrics if it["condition"] == "all"},
        threshold=settings.scan.threshold,
    )

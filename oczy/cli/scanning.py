"""The command that goes from files of chat logs to a page about their corrections."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from oczy.cli.datasets import ColumnNames, DayFirst, Encoding, LogPaths, column_names, import_lines
from oczy.cli.options import AsJson, By, with_request
from oczy.core.json_values import plain
from oczy.core.progress import notice
from oczy.ingest.importing import import_logs
from oczy.orchestration.execute import execute
from oczy.pipeline.configure import Request, configure, scanning
from oczy.pipeline.pages import write_report
from oczy.pipeline.provenance import provenance_lines
from oczy.pipeline.runner import Pipeline
from oczy.report import scores
from oczy.report.findings import STAGES, read_findings
from oczy.report.scan_summary import print_findings
from oczy.store.runs import default_home

commands = Typer()
_OUT_HELP = "Write the page here (.html), or every turn with its scores (.parquet, .jsonl or .csv)."


@commands.command()
@with_request("config overrides max_hours")
def scan(
    request: Request,
    paths: LogPaths,
    name: Annotated[
        str | None,
        Option(metavar="DATASET", help="The dataset to make or add to. Default: the first path's name."),
    ] = None,
    by: By = None,
    column: ColumnNames = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=_OUT_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Report how often users correct the assistant, and about what.

    It imports the logs, classifies each reply with the bundled reader, and writes one HTML page.
    """
    if out:
        scores.check_destination(out, "--out", [".html", *scores.FORMATS], besides=paths)
    home, dataset = default_home(), _named_after(paths[0]) if name is None else name
    request = scanning(replace(request, logs=dataset, name=f"scan-{dataset}"), by, day_first)
    settings = configure(request, home)  # so that a bad setting is refused before the import
    imported = import_logs(
        home, dataset, paths, column_names(column), encoding=encoding, day_first=settings.scan.day_first
    )
    for line in import_lines(imported):
        notice(line)
    run = execute(pipeline := Pipeline(request, home).check_inputs())
    page = write_report(home, run.id)
    written = []
    if out and out.suffix.lower() == ".html":
        page = write_report(home, run.id, out)
    elif out:
        scores.write_scores(out, scores.scored_turns(home, run, pipeline.sources.logs.turns))
        written.append(f"Scores: {out}")
    findings = read_findings(run.whole_folders(home, STAGES))
    if as_json:
        own = {"dataset": dataset, "report": str(page), "import": imported.as_json()}
        print(json.dumps(plain(run.report() | own | asdict(findings))))
        return
    print_findings(findings)
    if run.unread_turns:
        written.append(f"Left:   {run.unread_turns:,} turns, which the next scan reads")
    print("", *provenance_lines(run, home), f"Run:    {run.name}", f"Report: {page}", *written, sep="\n")


def _named_after(path: Path) -> str:
    stem = path.resolve().name.lstrip(".").partition(".")[0]
    return re.sub(r"[^\w-]+", "-", stem)[:60].strip("-") or "logs"

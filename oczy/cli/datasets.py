"""Commands that bring in chat logs, and list them."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oczy.cli.options import AsJson
from oczy.core.display import counted
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.datasets.dataset import Counts, dataset_names, open_dataset
from oczy.ingest.columns import FIELDS
from oczy.ingest.import_report import ImportReport, NothingImported
from oczy.ingest.importing import import_logs
from oczy.ingest.preview import preview_lines
from oczy.ingest.sample import write_sample
from oczy.report.tables import print_table
from oczy.store.runs import default_home

commands = Typer()
LogPaths = Annotated[list[Path], Argument(metavar="PATH", help="Files or folders of chat logs.")]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        metavar="FIELD=NAME",
        help=f"Your name for a column, as in request=asked. Repeatable. Fields: {', '.join(FIELDS)}.",
    ),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of files that are not in Unicode, as in windows-1252.")
]
DayFirst = Annotated[
    bool | None,
    Option("--day-first/--month-first", help="How to read 03/04/2026, where no other date shows it."),
]
_UNNAMED = "dry-run"


@commands.command("import")
def import_(
    paths: LogPaths,
    name: Annotated[str | None, Option(metavar="DATASET", help="The dataset to make or add to.")] = None,
    column: ColumnNames = None,
    encoding: Encoding = None,
    day_first: DayFirst = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the files are read, and store nothing. Needs no --name.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Import chat logs as a dataset. The format is told from the content.

    It reads tables of turns or of messages (CSV, JSONL, JSON, Parquet, .xlsx), lists of messages, model
    calls, traces (Langfuse, OpenTelemetry, OpenInference), LiteLLM's logs, the exports of ChatGPT, Claude,
    Open WebUI and LibreChat, and the transcripts of Claude Code and Codex.
    """
    if name is None and not dry_run:
        raise OczyError("import needs --name DATASET, or --dry-run to store nothing")
    try:
        report = import_logs(
            default_home(),
            _UNNAMED if name is None else name,
            paths,
            column_names(column),
            encoding=encoding,
            day_first=day_first,
            dry_run=dry_run,
        )
    except NothingImported as error:
        if as_json:
            print(json.dumps(error.report.as_json()))
        raise
    if as_json:
        print(json.dumps(report.as_json()))
    elif dry_run:
        print(*preview_lines(report), sep="\n")
    else:
        print(*import_lines(report), sep="\n")


def import_lines(report: ImportReport) -> Iterator[str]:
    yield from (f"rejected {rejection}" for rejection in report.rejected)
    yield from (f"note: {note}" for note in report.notes)
    yield report.summary()
    if report.total.turns != report.turns:
        yield f"The dataset now has {counted(report.total.turns, 'turn')}."


def column_names(options: list[str] | None) -> dict[str, str]:
    columns: dict[str, str] = {}
    for option in options or ():
        field, _, name = (part.strip() for part in option.partition("="))
        if not name:
            raise OczyError(f"--column {option!r}: write FIELD=NAME, as in request=prompt")
        if field in columns and field != "extra":
            raise OczyError(f"--column: {field!r} is given twice")
        columns[field] = f"{columns[field]},{name}" if field in columns else name
    return columns


@commands.command()
def sample(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.")] = Path("sample"),
) -> None:
    """Write sample logs to try oczy on.

    They are model-written chats with an office's help desk.
    """
    path = write_sample(folder)
    print(f"Wrote {path}. Next: oczy scan {shlex.quote(str(path))} --by team")


@commands.command()
def datasets(as_json: AsJson = False) -> None:
    """List the imported datasets."""
    home = default_home()
    rows = []
    for name in dataset_names(home):
        try:
            with open_dataset(home, name) as dataset:
                rows.append({"name": name, **dataset.counts()._asdict()})
                dataset.mention_model_labels()
        except OczyError as error:
            notice(str(error))
            rows.append({"name": name, **dict.fromkeys(Counts._fields)})
    if as_json:
        print(json.dumps(rows))
    elif rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        print("No datasets yet. `oczy import PATH --name DATASET` makes one.")

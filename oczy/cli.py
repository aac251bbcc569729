"""The command line. It parses and prints; the work is done elsewhere."""

import io
import json
import sys
from typing import Annotated, Literal

import typer

from oczy import __version__
from oczy.configure import Request
from oczy.errors import OczyError
from oczy.graph import STAGES
from oczy.pipeline import Pipeline
from oczy.results.formats import print_csv, print_json, print_table
from oczy.results.summary import print_summary
from oczy.results.views import query
from oczy.store.runs import default_home

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
_STAGE_HELP = f"Stop after this stage: {', '.join(stage.name for stage in STAGES)}."


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _oczy(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure which learning signal makes a local assistant take up its user's corrections.

    Results are stored under $OCZY_HOME (default ./.oczy).
    """


@app.command()
def run(
    stage: Annotated[str | None, typer.Argument(metavar="[STAGE]", help=_STAGE_HELP)] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="M", help="A GGUF file, repo:file.gguf, or a Llama safetensors repo or folder."),
    ] = None,
    curriculum: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder of your own lesson sets.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="Settings in TOML, YAML or JSON.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change one setting. Repeatable.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="RUN", help="Name this run.")] = None,
    from_run: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from another run's settings.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="GROUPS", help="Use only so many groups.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Rebuild the last stage, past every cache.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be built, and build nothing.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the run and its stages as JSON.")] = False,
) -> None:
    """Run the pipeline, building only what is not stored yet."""
    request = Request(stage, model, curriculum, config, tuple(overrides or ()), name, from_run, limit, force)
    pipeline = Pipeline(request, default_home())
    pipeline.check_inputs()
    if dry_run:
        _print_plan(pipeline, as_json)
        return
    finished = pipeline.execute()
    if as_json:
        print(json.dumps(finished.report()))
    else:
        print_summary(finished, pipeline.home)


def _print_plan(pipeline: Pipeline, as_json: bool) -> None:
    rows = [(stage, key, "cached" if stored else "stale") for stage, (key, stored) in pipeline.plan().items()]
    columns = ("stage", "key", "status")
    if as_json:
        print(json.dumps({"run": None, "stages": [dict(zip(columns, row, strict=True)) for row in rows]}))
    else:
        print_table(columns, [(stage, key or "(waits on its inputs)", status) for stage, key, status in rows])


@app.command()
def sql(
    text: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL. SHOW TABLES lists the views.")],
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="See only the latest run of this name.")
    ] = None,
    form: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print.")
    ] = "table",
) -> None:
    """Query the stored results."""
    result = query(default_home(), text, run)
    if form == "table":
        print_table(*result)
    else:
        (print_csv if form == "csv" else print_json)(result)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not UTF-8
    try:
        app(prog_name="oczy")
    except (OczyError, OSError) as error:
        print(f"oczy: {error}", file=sys.stderr)
        sys.exit(2)

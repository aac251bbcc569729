"""The command line. It parses and prints; the work is done elsewhere."""

import gc
import io
import sys
from typing import Annotated

import typer

from oczy.cli import (
    consolidating,
    datasets,
    labelling,
    results,
    running,
    scanning,
    scoring,
    serving,
    teaching,
    upkeep,
)
from oczy.cli.listing import ByTask
from oczy.core import __version__
from oczy.core.errors import OczyError

app = typer.Typer(
    cls=ByTask,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_GROUPS = (scanning, running, results, datasets, labelling, scoring, teaching, serving, consolidating, upkeep)
for _group in _GROUPS:
    app.add_typer(_group.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _oczy(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find where users correct your assistant, teach it those corrections, and check that it helped.

    Start with `oczy scan LOGS`. Results are stored under $OCZY_HOME (default ./.oczy).
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not UTF-8
    try:
        app(prog_name="oczy")
    except (OczyError, OSError) as error:
        print(f"oczy: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # so that leaving does not walk the millions of objects of torch and Prefect

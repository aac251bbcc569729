"""Commands that read results."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from oczy.cli.options import AsJson
from oczy.metrics.views import query
from oczy.pipeline.compare import Comparison, compare
from oczy.pipeline.graph import VIEWS
from oczy.pipeline.keys import setting_change
from oczy.pipeline.pages import write_report
from oczy.report.tables import print_json, print_table, write_csv
from oczy.store.runs import default_home, find_run, labels, list_runs

commands = Typer()


@commands.command()
def sql(
    text: Annotated[str, Argument(metavar="QUERY", help="DuckDB SQL. SHOW TABLES lists the views.")],
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="See only the latest run of this name.")
    ] = None,
    form: Annotated[Literal["table", "csv", "json"], Option("--format", help="How to print.")] = "table",
) -> None:
    """Query the stored results in DuckDB SQL."""
    result = query(default_home(), VIEWS, text, run)
    if form == "table":
        print_table(*result)
    elif form == "csv":
        write_csv(result, sys.stdout)
    else:
        print_json(result)


@commands.command()
def runs(as_json: AsJson = False) -> None:
    """List the runs, oldest first."""
    found = list_runs(default_home())
    if as_json:
        label_of = labels(found)
        print(json.dumps([{"run": label_of[run.id]} | run.describe() for run in found]))
        return
    rows = [
        (
            run.id,
            "" if run.name == run.id else run.name,
            run.shown_status + " (scheduled)" * run.scheduled,
            run.stages[-1].stage if run.stages else "",
            sum(record.model_calls for record in run.stages),
            Path(run.model).name,
            run.invalidated_why or run.error or "",
        )
        for run in found
    ]
    print_table(("id (UTC)", "name", "status", "last stage", "model calls", "model", "why"), rows)


@commands.command()
def diff(
    a: Annotated[str, Argument(metavar="A", help="A run's name or id.")],
    b: Annotated[str, Argument(metavar="B", help="Another's.")],
    as_json: AsJson = False,
) -> None:
    """Compare two runs.

    It shows what changed from A to B, and each metric's difference with a paired interval.
    """
    home = default_home()
    found = list_runs(home)
    first, second = find_run(home, a, found), find_run(home, b, found)
    comparison = compare(home, first, second)
    if as_json:
        print(json.dumps({"a": first.describe(), "b": second.describe()} | asdict(comparison)))
        return
    for letter, run in (("A", first), ("B", second)):
        mark = f"WITHDRAWN (invalidated): {run.invalidated_why}" if run.invalidations else run.status
        print(f"{letter}: {run.name} ({run.id}), {mark}")
    _print_comparison(comparison)


def _print_comparison(comparison: Comparison) -> None:
    changed = [setting_change(each["name"], each["a"], each["b"]) for each in comparison.settings]
    print("\nChanged:", *(changed + comparison.other_changes or ["nothing"]), sep="\n    ")
    if comparison.verdicts:
        verdicts = (f"{v['metric']} of {v['subject']}: {v['a']} -> {v['b']}" for v in comparison.verdicts)
        print("\nVerdicts:", *verdicts, sep="\n    ")
    if not comparison.metrics:
        print("\nNeither run got as far as the critic, so there are no metrics to compare.")
        return
    groups = comparison.groups
    print(
        f"\nB minus A, with 95% intervals paired over the {groups['shared']} groups that they share "
        f"(A has {groups['a']}, B {groups['b']}).\n"
        "* excludes zero; by chance alone, one changed metric in twenty does.\n"
    )
    # A metric that only one run reached says nothing about the change; its count is enough.
    lone = [row for row in comparison.metrics if None in (row["n_a"], row["n_b"])]
    print_table(
        ("metric", "subject", "condition", "A", "B", "difference", "interval"),
        [_difference(row) for row in comparison.metrics if row not in lone],
    )
    if lone:
        print(f"\n{len(lone)} more were measured in only one of the runs; --json lists them.")


def _difference(row: dict[str, Any]) -> list[str]:
    figures = [
        "NULL" if row[name] is None else format(row[name], form)
        for name, form in (("a", ".3f"), ("b", ".3f"), ("difference", "+.3f"))
    ]
    low, high = row["ci_low"], row["ci_high"]
    interval = row["reason"] if low is None else f"[{low:+.3f}, {high:+.3f}]" + " *" * (low > 0 or high < 0)
    return [row["metric"], row["subject"], row["condition"] or "", *figures, interval]


@commands.command()
def report(
    name: Annotated[str | None, Argument(metavar="RUN", help="Default: the latest run with metrics.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: in the home's reports folder.")] = None,
    browse: Annotated[bool, Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Write a run's report, and print its path. It is one HTML page that opens offline."""
    page = write_report(default_home(), name, out)
    print(page)
    if browse:
        import webbrowser

        webbrowser.open(page.resolve().as_uri())

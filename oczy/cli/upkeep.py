"""Commands that look after a home."""

from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Exit, Option, Typer

from oczy.core.display import first_few
from oczy.metrics.catalog import publish
from oczy.pipeline.graph import VIEWS
from oczy.pipeline.invalidate import invalidate as withdraw
from oczy.report.tables import print_table
from oczy.store.garbage import collect
from oczy.store.runs import default_home
from oczy.store.verify import verify as check_home

commands = Typer()


@commands.command()
def invalidate(
    name: Annotated[str, Argument(metavar="RUN", help="A run's name or id.")],
    why: Annotated[str, Option(metavar="TEXT", help="Shown wherever the run is.")],
) -> None:
    """Withdraw a run's result. It stays stored, and is marked in every view and report."""
    run, standing = withdraw(default_home(), name, why)
    print(f"Withdrew {run.name} ({run.id}): {run.invalidated_why}")
    if standing:
        print("These runs share its result or its critic, and still stand:", *(each.id for each in standing))


@commands.command()
def verify() -> None:
    """Check every stored file against its digest. Exits with 1 if anything is damaged."""
    home = default_home()
    findings = check_home(home)
    if findings.runs:
        publish(home, VIEWS)
    for what, runs in findings.damage:
        print(what)
        if runs:
            names = first_few([run.name for run in reversed(runs)], 5)
            print(f"    needed by {names}; `oczy run --from {runs[-1].id}` builds it again")
    if any(runs for _, runs in findings.damage):
        print("If code or data has changed since, only the new run is whole; delete the old from runs/.")
    print(f"{home}: {findings.artifacts} artifacts, {findings.runs} runs, {len(findings.damage)} damaged")
    if findings.damage:
        raise Exit(1)


@commands.command()
def gc(
    keep_last: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="Also expire scheduled runs before the last N completed ones of each name.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would go, and remove nothing.")] = False,
) -> None:
    """Remove what no run needs. It is safe beside a running pipeline."""
    home = default_home()
    garbage = collect(home, keep_last=keep_last, dry_run=dry_run)
    if not garbage:
        print("Nothing to remove.")
        return
    if not dry_run:
        publish(home, VIEWS)
    rows = [(each.path.relative_to(home).as_posix(), decimal(each.bytes), each.why) for each in garbage]
    print_table(("path", "size", "why"), rows)
    print(f"\n{'Would free' if dry_run else 'Freed'} {decimal(sum(each.bytes for each in garbage))}.")

"""The command that moves a memory's notes into an adapter."""

import json
import shlex

from typer import Exit, Typer

from oczy.cli.options import AsJson, DryRun, Memory, Shared, User, owner_of, with_request
from oczy.cli.running import print_plan
from oczy.core.errors import GateFailed, Paused
from oczy.core.progress import notice
from oczy.orchestration.execute import execute
from oczy.pipeline.configure import Request, consolidating
from oczy.pipeline.results import adapter_results, print_summary
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import default_home, find_run

commands = Typer()


@commands.command()
@with_request("model config overrides name from_run max_hours")
def consolidate(
    request: Request,
    user: User = None,
    shared: Shared = False,
    dataset: Memory = "served",
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Train a LoRA adapter on the assistant's notes, and test it. No note is deleted.

    Exits with 1 if the adapter fails its gate.
    """
    request = consolidating(request, dataset, owner_of("consolidate", user, shared))
    pipeline = Pipeline(request, home := default_home()).check_inputs()
    if dry_run:
        return print_plan(None, pipeline.plan(), as_json)
    try:
        execute(pipeline)
    except Paused as paused:
        notice(str(paused))
    except GateFailed:
        pass  # the summary says so
    run = find_run(home, pipeline.run.id)
    results = adapter_results(run, home)
    if as_json:
        print(json.dumps(run.report() | results))
    elif results["passed"] is not None:
        print_summary(run, home)
        if results["passed"]:
            print(f"Serve:  oczy serve --adapter {shlex.quote(run.name)}")
    raise Exit(results["passed"] is False)

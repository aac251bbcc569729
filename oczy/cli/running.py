"""Commands that run the pipeline, or say what a run would do."""

import json
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from typer import Argument, Option, Typer

from oczy.cli.options import (
    AsJson,
    Config,
    Curriculum,
    DryRun,
    FromRun,
    Limit,
    Logs,
    MaxHours,
    Model,
    Name,
    Overrides,
)
from oczy.configure import Request
from oczy.errors import OczyError, suggest
from oczy.graph import BENCHES, NAMES, STAGES
from oczy.pipeline import Pipeline, Step
from oczy.results.formats import print_table
from oczy.results.summary import print_summary
from oczy.store.runs import default_home, find_run, labels, list_runs
from oczy.timetable import NIGHTLY, read_timetable, watched_folder

if TYPE_CHECKING:
    from oczy.logs.estimate import Estimate

commands = Typer()
_STAGE_HELP = f"Stop after this stage: {', '.join(NAMES)}."
_BENCH_NAMES = [stage.name for stage in BENCHES]
_BENCH_HELP = f"One of {', '.join(_BENCH_NAMES)}. Default: all."


@commands.command()
def run(
    stage: Annotated[str | None, Argument(metavar="[STAGE]", help=_STAGE_HELP)] = None,
    model: Model = None,
    curriculum: Curriculum = None,
    logs: Logs = None,
    config: Config = None,
    overrides: Overrides = None,
    name: Name = None,
    from_run: FromRun = None,
    limit: Limit = None,
    max_hours: MaxHours = None,
    force: Annotated[
        bool, Option("--force", help="Rebuild STAGE past every cache, and say if it comes out the same.")
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Run the pipeline, building only what is not stored yet."""
    chosen = (model, curriculum, config, tuple(overrides or ()), name, from_run, limit)
    _carry_out(Request(stage, *chosen, force, logs, max_hours), dry_run=dry_run, as_json=as_json)


@commands.command()
def bench(
    which: Annotated[str | None, Argument(metavar="[NAME]", help=_BENCH_HELP)] = None,
    model: Model = None,
    curriculum: Curriculum = None,
    logs: Annotated[str | None, Option(hidden=True)] = None,
    config: Config = None,
    overrides: Overrides = None,
    name: Name = None,
    from_run: FromRun = None,
    limit: Limit = None,
    force: Annotated[bool, Option("--force", help="Run the benchmarks again, past every cache.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Compare memories and steering, and record the figures as a run."""
    if which is not None and which not in _BENCH_NAMES:
        raise OczyError(f"there is no benchmark '{which}'; {suggest(which, _BENCH_NAMES)}")
    names = f"bench.names={which or ','.join(_BENCH_NAMES)}"
    assigned = (*(overrides or ()), names) if which else (names, *(overrides or ()))
    chosen = (model, curriculum, config, assigned, name, from_run, limit)
    _carry_out(Request(None, *chosen, force, logs), dry_run=dry_run, as_json=as_json)


def _carry_out(request: Request, *, dry_run: bool, as_json: bool) -> None:
    pipeline = _checked(request)
    if dry_run:
        _print_plan(None, pipeline.plan(), as_json, _estimate(pipeline))
    elif as_json:
        print(json.dumps(pipeline.execute().report()))
    else:
        print_summary(pipeline.execute(), pipeline.home)


@commands.command()
def status(
    name: Annotated[
        str | None, Argument(metavar="[RUN]", help="Whose settings to check. Default: the latest run's.")
    ] = None,
    model: Model = None,
    curriculum: Curriculum = None,
    config: Config = None,
    overrides: Overrides = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Say which stages of a run are stale now, and why."""
    home = default_home()
    runs = list_runs(home)
    if name is None and not runs:
        _print_plan(None, [Step(stage.name, None, ["never built"]) for stage in STAGES], as_json)
        return
    base = runs[-1] if name is None else find_run(home, name, runs)
    request = Request(None, model, curriculum, config, tuple(overrides or ()), from_run=base.id, limit=limit)
    steps, label = _checked(request).plan(), labels(runs)[base.id]
    if not as_json:
        cause = base.invalidated_why or base.error
        print(f"Run {label} ({base.shown_status}{f': {cause}' if cause else ''})\n")
    _print_plan(label, steps, as_json)


@commands.command()
def schedule(
    cron: Annotated[str, Option(metavar="EXPR", help="When to run.")] = NIGHTLY,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="Default: this machine's.")] = None,
    now: Annotated[bool, Option("--now", help="Also start a run at once.")] = False,
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="For the local server.")] = 4200,
    model: Model = None,
    curriculum: Curriculum = None,
    logs: Logs = None,
    config: Config = None,
    overrides: Overrides = None,
    name: Annotated[str, Option(metavar="RUN", help="The name of its runs.")] = "nightly",
    from_run: FromRun = None,
    limit: Limit = None,
    watch: Annotated[
        str | None,
        Option(
            metavar="DIR", help="With --logs: import new files from here. Default: inbox/DATASET in the home."
        ),
    ] = None,
    critic_run: Annotated[
        str | None, Option("--run", metavar="RUN", help="With --logs: score with this run's critic.")
    ] = None,
    max_hours: MaxHours = None,
) -> None:
    """Run the pipeline on a schedule until stopped.

    It uses the Prefect server at PREFECT_API_URL, or else starts one on loopback.
    """
    timetable = read_timetable(cron, timezone)
    chosen = (model, curriculum, config, tuple(overrides or ()), name, from_run, limit)
    request = Request(None, *chosen, logs=logs, max_hours=max_hours, critic_run=critic_run)
    pipeline = Pipeline(request, default_home())
    folder = watched_folder(pipeline.home, pipeline.settings.logs.dataset, watch)
    pipeline.check_inputs(logs_may_come=True)
    from oczy.orchestration.schedule import serve_schedule

    serve_schedule(pipeline.request, pipeline.home, timetable, watch=folder, port=port, now=now)


def _estimate(pipeline: Pipeline) -> "Estimate | None":
    if pipeline.settings.logs.dataset is None:
        return None
    from oczy.logs.estimate import estimate

    return estimate(
        pipeline.sources,
        pipeline.settings,
        forced=pipeline.request.force and pipeline.request.stage == "encode",
    )


def _checked(request: Request) -> Pipeline:
    pipeline = Pipeline(request, default_home())
    pipeline.check_inputs()
    return pipeline


def _print_plan(run: str | None, steps: list[Step], as_json: bool, cost: "Estimate | None" = None) -> None:
    rows = [
        {"stage": step.stage, "key": step.key, "status": "stale" if step.why else "cached", "why": step.why}
        for step in steps
    ]
    if as_json:
        print(json.dumps({"run": run, "stages": rows} | ({"estimate": cost._asdict()} if cost else {})))
    else:
        shown = [
            (step.stage, step.key or "-", row["status"], "; ".join(step.why))
            for step, row in zip(steps, rows, strict=True)
        ]
        print_table(list(rows[0]), shown)
        if cost:
            print(
                f"\n{cost.model_calls} of {cost.turns} turns are not read yet, "
                f"{cost.labelled_calls} of them labelled. They take one model call each, "
                f"and about {decimal(cost.disk_bytes)} of disk for their vectors."
            )

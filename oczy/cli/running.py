"""Commands that run the pipeline, or say what a run would do."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from oczy.cli.options import AsJson, By, DryRun, Memory, Shared, with_request
from oczy.core.errors import OczyError, suggest
from oczy.orchestration.execute import execute
from oczy.orchestration.timetable import NIGHTLY, nightly_owners, read_timetable, watched_folder
from oczy.pipeline.configure import WITH_DATA, Request, configure, consolidating, scanning
from oczy.pipeline.graph import BENCHES, CURRICULUM, NAMES
from oczy.pipeline.results import print_summary
from oczy.pipeline.runner import Pipeline, Step
from oczy.report.tables import print_table
from oczy.store.runs import default_home, find_run, labels, list_runs

if TYPE_CHECKING:
    from oczy.pipeline.estimate import Estimate
    from oczy.pipeline.upstream_calls import UpstreamCalls

    Cost = Estimate | UpstreamCalls

commands = Typer()
_STAGE_HELP = f"Stop after this stage: {', '.join(NAMES)}."
_WATCH_HELP = "With --logs: import new files from here. Default: inbox/DATASET in the home."
_BENCH_NAMES = [stage.name for stage in BENCHES]
_BENCH_HELP = (
    f"One of {', '.join(_BENCH_NAMES)}. "
    "Default: all but code, which runs what the model writes, and weights, which trains."
)


@commands.command()
@with_request("model upstream upstream_model curriculum logs config overrides name from_run limit max_hours")
def run(
    request: Request,
    stage: Annotated[str | None, Argument(metavar="STAGE", help=_STAGE_HELP)] = None,
    force: Annotated[
        bool, Option("--force", help="Rebuild STAGE past every cache, and say if it comes out the same.")
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Compare learning signals on a curriculum or on labelled logs.

    It builds only the stages that are not stored yet. With --from, it re-runs a run of any kind.
    """
    _carry_out(replace(request, stage=stage, force=force), dry_run=dry_run, as_json=as_json)


@commands.command()
@with_request("model upstream upstream_model curriculum config overrides name from_run limit")
def bench(
    request: Request,
    which: Annotated[str | None, Argument(metavar="NAME", help=_BENCH_HELP)] = None,
    data: Annotated[
        str | None, Option(metavar="FILE", help="Your cases for chat, facts, code or weights.")
    ] = None,
    logs: Annotated[str | None, Option(hidden=True)] = None,
    force: Annotated[bool, Option("--force", help="Run the benchmarks again, past every cache.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Benchmark the assistant against its baselines."""
    if which is not None and which not in _BENCH_NAMES:
        raise OczyError(f"there is no benchmark '{which}'; {suggest(which, _BENCH_NAMES)}")
    names, given = f"bench.names={which or ','.join(_usual_benches(request))}", request.overrides or ()
    if data is not None:
        if which not in WITH_DATA:
            raise OczyError("--data: is for `oczy bench chat`, `facts`, `code` and `weights`")
        given = (*given, f"bench.data={data}")
    overrides = ("adapter.memory=null", *((*given, names) if which else (names, *given)))
    request = replace(request, overrides=overrides, force=force, logs=logs)
    _carry_out(request, dry_run=dry_run, as_json=as_json)


def _usual_benches(request: Request) -> list[str]:
    """Those of the run that it starts from have no say, and an upstream model cannot be steered."""
    unnamed = replace(request, overrides=(*(request.overrides or ()), "bench.names=null"))
    left_out = {"code", "weights", *(["cortex"] if configure(unnamed, default_home()).upstream.url else [])}
    return [name for name in _BENCH_NAMES if name not in left_out]


def _carry_out(request: Request, *, dry_run: bool, as_json: bool) -> None:
    if request.logs and any(each.startswith("upstream.") for each in request.overrides or ()):
        raise OczyError("--upstream: logs have their answers already; `oczy label --judge` can label them")
    pipeline = Pipeline(request, default_home()).check_inputs()
    if dry_run:
        print_plan(None, steps := pipeline.plan(), as_json, _estimate(pipeline, steps))
    elif as_json:
        print(json.dumps(execute(pipeline).report()))
    else:
        print_summary(execute(pipeline), pipeline.home)


@commands.command()
@with_request("model curriculum config overrides limit")
def status(
    request: Request,
    name: Annotated[
        str | None, Argument(metavar="RUN", help="Whose settings. Default: the latest's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say which stages of a run are stale now, and why."""
    home = default_home()
    runs = list_runs(home)
    if name is None and not runs:
        print_plan(None, [Step(stage.name, None, ["never built"]) for stage in CURRICULUM], as_json)
        return
    base = runs[-1] if name is None else find_run(home, name, runs)
    steps = Pipeline(replace(request, from_run=base.id), home).check_inputs().plan()
    label = labels(runs)[base.id]
    if not as_json:
        cause = base.invalidated_why or base.error
        print(f"Run {label} ({base.shown_status}{f': {cause}' if cause else ''})\n")
    print_plan(label, steps, as_json)


@commands.command()
@with_request("model upstream upstream_model curriculum logs config overrides from_run limit max_hours")
def schedule(
    request: Request,
    cron: Annotated[str, Option(metavar="EXPR", help="When to run.")] = NIGHTLY,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Of that time. Default: this machine's.")
    ] = None,
    now: Annotated[bool, Option("--now", help="Also start a run at once.")] = False,
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="Of the local Prefect server.")] = 4200,
    name: Annotated[str, Option(metavar="RUN", help="The name of its runs.")] = "nightly",
    watch: Annotated[str | None, Option(metavar="DIR", help=_WATCH_HELP)] = None,
    critic_run: Annotated[
        str | None, Option("--run", metavar="RUN", help="With --logs: score with this run's critic.")
    ] = None,
    scan: Annotated[bool, Option("--scan", help="With --logs: do what `oczy scan` does.")] = False,
    by: By = None,
    consolidate: Annotated[
        bool,
        Option("--consolidate", help="Do what `oczy consolidate` does, after the logs if there are any."),
    ] = False,
    users: Annotated[
        list[str] | None, Option("--user", metavar="USER", help="Whose notes to consolidate. Repeatable.")
    ] = None,
    shared: Shared = False,
    dataset: Memory = "served",
) -> None:
    """Scan, consolidate or run every night.

    It runs until stopped, on the Prefect server at PREFECT_API_URL or else on one that it starts on loopback.
    """
    timetable, home, folder = read_timetable(cron, timezone), default_home(), None
    request = replace(scanning(request, by) if scan or by else request, name=name, critic_run=critic_run)
    more: dict[str, object] = {}
    if owners := nightly_owners(consolidate, users, shared):
        Pipeline(consolidating(request, dataset, owners[0]), home).check_inputs(data_may_come=True)
        more = {"consolidate": True, "users": users, "shared": shared, "dataset": dataset}
    if request.logs or request.curriculum or watch or not owners:
        pipeline = Pipeline(request, home)
        folder = watched_folder(home, pipeline.settings.logs.dataset, watch)
        pipeline.check_inputs(data_may_come=True)
    from oczy.orchestration.schedule import serve_schedule

    serve_schedule(request, home, timetable, more | {"watch": folder and str(folder)}, port=port, now=now)


def _estimate(pipeline: Pipeline, steps: list[Step]) -> "Cost | None":
    if pipeline.kind.source == "logs":
        from oczy.pipeline.estimate import estimate

        forced = pipeline.request.force and pipeline.request.stage in ("encode", "read")
        return estimate(pipeline.sources, pipeline.settings, forced=forced)
    if pipeline.settings.upstream.url:
        from oczy.pipeline.upstream_calls import upstream_calls

        stale = [
            it.name for it, step in zip(pipeline.stages, steps, strict=True) if step.why and it.uses_model
        ]
        return upstream_calls(stale, pipeline.sources, pipeline.settings, pipeline.calls_file)
    return None


def print_plan(run: str | None, steps: list[Step], as_json: bool, cost: "Cost | None" = None) -> None:
    rows = [(step.stage, step.key, "stale" if step.why else "cached", step.why) for step in steps]
    columns = ("stage", "key", "status", "why")
    if as_json:
        stages = [dict(zip(columns, row, strict=True)) for row in rows]
        print(json.dumps({"run": run, "stages": stages} | ({"estimate": cost._asdict()} if cost else {})))
        return
    print_table(columns, [(stage, key or "-", status, "; ".join(why)) for stage, key, status, why in rows])
    if cost:
        print("", *cost.lines(), sep="\n")

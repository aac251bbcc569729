"""The stages and what each depends on. Keys, flows and `--dry-run` all read this one declaration."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from oczy.errors import OczyError, suggest
from oczy.settings import Settings


@dataclass(frozen=True)
class Stage:
    name: str  # built by `PACKAGE.NAME.build`
    inputs: tuple[str, ...]
    settings: tuple[str, ...]  # it can read no others; with "model" comes the model itself
    reads_lessons: bool = False
    reads_logs: bool = False
    reads_sql: bool = False
    templates: str | None = None  # a folder of the package whose files it reads
    package: str = "oczy.stages"
    data: tuple[str, ...] = ()  # the bundled files that it reads

    @property
    def module(self) -> str:
        return f"{self.package}.{self.name}"

    @property
    def uses_model(self) -> bool:
        return "model" in self.settings


_AGENT = ("model", "seeds", "agent", "consolidation", "index", "cortex")
_CONVERSING = (*_AGENT, "markers", "conversation")

STAGES = (
    Stage("curriculum", (), ("limit",), reads_lessons=True),
    Stage("rollout", ("curriculum",), (*_CONVERSING, "rollout")),
    Stage("strip", ("curriculum", "rollout"), ("model", "markers")),
    Stage("critic", ("rollout", "strip"), ("critic", "markers")),
    Stage("replay", ("curriculum", "critic"), (*_CONVERSING, "replay")),
    Stage("metrics", ("rollout", "critic", "replay"), ("split", "metrics"), reads_sql=True),
    Stage(
        "report",
        ("rollout", "critic", "replay", "metrics"),
        ("split", "metrics"),
        reads_sql=True,
        templates="report/templates",
    ),
)


def _on_logs(name: str, inputs: tuple[str, ...], *settings: str) -> Stage:
    return Stage(name, inputs, settings, reads_logs=not inputs, package="oczy.stages.logs")


_METRICS, _REPORT = STAGES[-2:]
_ENCODE = _on_logs("encode", (), "model", "markers", "logs")
_SCORE = _on_logs("score", ("encode", "critic"), "markers")
LOG_STAGES = (
    _ENCODE,
    _on_logs("strip", ("encode",), "markers"),
    _on_logs("critic", ("encode",), "critic", "markers"),
    _SCORE,
    _on_logs("replay", ("encode", "critic"), "markers", "replay"),
    replace(_METRICS, inputs=("encode", "critic", "score", "replay")),
    replace(_REPORT, inputs=("encode", "critic", "score", "replay", "metrics")),
)
SCORING_STAGES = (_ENCODE, _SCORE, replace(_METRICS, inputs=("encode", "score")))  # with another run's critic


def _bench(name: str, inputs: tuple[str, ...], *settings: str, data: tuple[str, ...] = ()) -> Stage:
    return Stage(name, inputs, settings, package="oczy.stages.bench", data=data)


BENCHES = (
    _bench("memory", ("curriculum", "rollout", "strip", "critic"), *_CONVERSING, "replay", "critic", "bench"),
    _bench("cortex", ("curriculum", "critic"), *_CONVERSING, "replay", "bench"),
    _bench("needle", (), *_AGENT, "limit", "needle", data=("bench/needle.json",)),
    _bench(
        "qa", ("curriculum",), *_CONVERSING, "limit", "qa", data=("bench/general.json", "bench/code.json")
    ),
)
NAMES = tuple(dict.fromkeys(stage.name for stage in (*STAGES, *LOG_STAGES)))


def stages_through(last: str | None, settings: Settings) -> tuple[Stage, ...]:
    stages: tuple[Stage, ...] = STAGES
    kind, logs = "without --logs", settings.logs
    if logs.dataset:
        stages, kind = (SCORING_STAGES, "with logs.critic") if logs.critic else (LOG_STAGES, "on logs")
    elif settings.bench.names:
        stages, kind = _bench_stages(settings.bench.names), "of these benchmarks"
    names = [stage.name for stage in stages]
    if last not in names and last in [stage.name for stage in BENCHES]:
        raise OczyError(f"'{last}' is a benchmark; `oczy bench {last}` runs it")
    if last is not None and last not in (*NAMES, *names):
        raise OczyError(f"there is no stage '{last}'; {suggest(last, names)}")
    if last is not None and last not in names:
        raise OczyError(f"a run {kind} has no stage '{last}'; choose from {', '.join(names)}")
    return stages[: names.index(last) + 1] if last else stages


def _bench_stages(names: Collection[str]) -> tuple[Stage, ...]:
    """The benchmarks, after the stages that they need."""
    benches = [stage for stage in BENCHES if stage.name in names]
    needed = {name for stage in benches for name in stage.inputs}
    for stage in reversed(STAGES):
        needed |= set(stage.inputs if stage.name in needed else ())
    return (
        *(stage for stage in STAGES if stage.name in needed),
        *benches,
        replace(_METRICS, inputs=tuple(stage.name for stage in benches)),
        replace(_REPORT, inputs=(*(stage.name for stage in benches), "metrics"), package="oczy.stages.bench"),
    )


def forced_stages(last: str | None, settings: Settings) -> tuple[str, ...]:
    """What `--force` rebuilds. With no stage named it is the results, and not just the page about them."""
    return (last,) if last else (*(settings.bench.names or ()), "metrics", "report")

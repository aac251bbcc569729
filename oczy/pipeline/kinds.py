"""The kinds of run. `kind_of` is the one place that tells them apart; all that differs follows from there."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from oczy.core.errors import OczyError, suggest
from oczy.core.settings import Settings
from oczy.pipeline import graph
from oczy.pipeline.graph import Stage
from oczy.report import summary


@dataclass(frozen=True)
class Kind:
    phrase: str  # follows "a run", in messages
    source: Literal["lessons", "logs"]
    stages: tuple[Stage, ...]
    print_results: Callable[[summary.Results], None]
    tests_claims: bool = True
    results: tuple[str, ...] = ("metrics", "report")  # what `--force` rebuilds, unless a stage is named

    def through(self, last: str | None) -> tuple[Stage, ...]:
        names = [stage.name for stage in self.stages]
        if last is None or last in names:
            return self.stages[: names.index(last) + 1] if last else self.stages
        if last in [stage.name for stage in graph.BENCHES]:
            raise OczyError(f"'{last}' is a benchmark; `oczy bench {last}` runs it")
        if last not in graph.NAMES:
            raise OczyError(f"there is no stage '{last}'; {suggest(last, names)}")
        raise OczyError(f"a run {self.phrase} has no stage '{last}'; choose from {', '.join(names)}")


def kind_of(settings: Settings) -> Kind:
    if settings.logs.critic:
        return Kind("with logs.critic", "logs", graph.SCORING, summary.print_scores, tests_claims=False)
    if settings.logs.dataset:
        return Kind("on logs", "logs", graph.LOGS, summary.print_logs)
    if settings.bench.names:
        return _benchmarks(settings.bench.names)
    return Kind("without --logs", "lessons", graph.CURRICULUM, summary.print_curriculum)


def _benchmarks(names: Collection[str]) -> Kind:
    benches = [stage for stage in graph.BENCHES if stage.name in names]
    needed = {name for stage in benches for name in stage.inputs}
    for stage in reversed(graph.CURRICULUM):
        needed.update(stage.inputs if stage.name in needed else ())
    results = (*benches, *graph.metrics_and_report("bench", *(stage.name for stage in benches)))
    stages = (*(stage for stage in graph.CURRICULUM if stage.name in needed), *results)
    forced = tuple(stage.name for stage in results)
    return Kind("of these benchmarks", "lessons", stages, summary.print_benches, False, forced)

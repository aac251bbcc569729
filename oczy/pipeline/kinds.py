"""The kinds of run. `kind_of` is the one place that tells them apart; all that differs follows from there."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from oczy.core.display import counted
from oczy.core.errors import NoReplies, OczyError, suggest
from oczy.core.settings import Settings
from oczy.pipeline import graph
from oczy.pipeline.graph import Stage
from oczy.pipeline.sources import Sources
from oczy.report import scan_summary, summary


@dataclass(frozen=True)
class Kind:
    phrase: str  # follows "a run", in messages
    source: Literal["lessons", "logs", "notes"]
    stages: tuple[Stage, ...]
    print_results: Callable[[summary.Results], None]
    tests_claims: bool = True
    results: tuple[str, ...] = ("metrics", "report")  # what `--force` rebuilds, unless a stage is named
    check_data: Callable[[Sources, Settings, Sequence[Stage]], None] = lambda *_: None  # before any work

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
    if settings.scan.enabled:
        printer = scan_summary.print_results
        return Kind("that scans", "logs", graph.SCAN, printer, tests_claims=False, check_data=_check_scan)
    if settings.logs.critic:
        return Kind("with logs.critic", "logs", graph.SCORING, summary.print_scores, tests_claims=False)
    if settings.logs.dataset:
        return Kind("on logs", "logs", graph.LOGS, summary.print_logs)
    if settings.adapter.memory:
        return Kind("that consolidates", "notes", graph.CONSOLIDATION, summary.print_gate, tests_claims=False)
    if settings.bench.names:
        return _benchmarks(settings.bench.names)
    return Kind("without --logs", "lessons", graph.CURRICULUM, summary.print_curriculum)


def _check_scan(sources: Sources, settings: Settings, stages: Sequence[Stage]) -> None:
    from oczy.scan.columns import Columns

    turns = sources.logs.turns
    if all(turn.reply is None for turn in turns):
        raise NoReplies(
            f"dataset '{sources.logs.name}' has {counted(len(turns), 'turn')} and no reply to any of them. "
            "A correction is found in the user's next message, so the logs need whole conversations, "
            "a conversation_id that links their turns, or a reply column"
        )
    if any(stage.name == "rates" for stage in stages):
        columns = Columns(
            ((each.conversation_id, each.position, each.extra) for each in turns), settings.scan
        )
        columns.slices()
        columns.times()


def _benchmarks(names: Collection[str]) -> Kind:
    benches = [stage for stage in graph.BENCHES if stage.name in names]
    needed = {name for stage in benches for name in stage.inputs}
    for stage in reversed(graph.CURRICULUM):
        needed.update(stage.inputs if stage.name in needed else ())
    results = (*benches, *graph.metrics_and_report("bench", *(stage.name for stage in benches)))
    stages = (*(stage for stage in graph.CURRICULUM if stage.name in needed), *results)
    forced = tuple(stage.name for stage in results)
    return Kind("of these benchmarks", "lessons", stages, summary.print_benches, False, forced, _check_cases)


def _check_cases(sources: Sources, settings: Settings, stages: Sequence[Stage]) -> None:
    for stage in stages:
        if stage.source:
            getattr(sources, stage.source)

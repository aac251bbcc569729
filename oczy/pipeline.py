"""One run: works out each stage's key, then finds its artifact in the store or builds it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from oczy.configure import Request, configure
from oczy.errors import OutOfTime
from oczy.graph import Stage, forced_stages, stages_through
from oczy.keys import Parts, own_parts
from oczy.model.usage import Usage
from oczy.progress import notice
from oczy.results.catalog import publish
from oczy.settings import Settings
from oczy.sources import Sources
from oczy.stages.inputs import Inputs
from oczy.staleness import why_missing
from oczy.store.artifacts import Artifact, Store, key_of, open_artifact
from oczy.store.files import DamagedError
from oczy.store.locks import records_lock
from oczy.store.runs import Run, StageRecord, find_run, list_runs, new_run, recording, save_run

if TYPE_CHECKING:
    from oczy.model.local import Remote


class Step(NamedTuple):
    stage: str
    key: str | None  # unknown until the stage's inputs are built
    why: list[str]  # it is stale; empty if it is stored


class Pipeline:
    def __init__(self, request: Request, home: Path, *, scheduled: bool = False) -> None:
        self.request, self.home = request, home
        self._earlier = list_runs(home)  # which refuses a home of a newer format before anything is written
        self.settings = configure(request, home, self._earlier)
        self.stages = stages_through(request.stage, self.settings)
        self.sources = Sources(self.settings, home, self._earlier)
        self.run: Run = new_run(request.name, self.settings.model_dump(mode="json"), scheduled=scheduled)
        self._forced = set(forced_stages(request.stage, self.settings) if request.force else ())
        self._store = Store(home)
        self._artifacts: dict[str, Artifact] = {}
        self._usage: dict[str, Usage] = defaultdict(Usage)
        self._deadline = request.max_hours and time.monotonic() + 3600 * request.max_hours

    def check_inputs(self, *, logs_may_come: bool = False) -> None:
        """Reads the lessons or the logs and fetches the model, so that bad input fails before any work."""
        if not self.settings.logs.dataset:
            _ = self.sources.lessons
        elif not logs_may_come:
            _ = self.sources.logs
        if any(stage.uses_model for stage in self.stages):
            _ = self.sources.model_file
        if self.sources.lender:
            self.run.borrowed = self.sources.lent_critic
            self._artifacts["critic"] = self.run.borrowed.open(self.home)

    def plan(self) -> list[Step]:
        steps: list[Step] = []
        for stage in self.stages:
            if waits := [step.stage for step in steps if step.why and step.stage in stage.inputs]:
                own = self._why_missing(stage, self._own_parts(stage))
                steps.append(Step(stage.name, None, [*own, f"waits on {', '.join(waits)}"]))
            else:
                parts = self._key_parts(stage)
                why = [] if self._reuse(stage, parts) else self._why_stale(stage, parts)
                steps.append(Step(stage.name, key_of(parts), why))
        return steps

    def execute(self) -> Run:
        """Runs as a Prefect flow, unless everything is stored: then not even Prefect's import is paid for."""
        if any(step.why for step in self.plan()):
            from oczy.orchestration.temporary import starting_server

            with nullcontext() if os.environ.get("PREFECT_API_URL") else starting_server() as spare:
                from oczy.orchestration.launch import run_as_flow

                return run_as_flow(self, spare)
        with self.recording():
            for stage in self.stages:
                self.resolve(stage)
        return self.run

    @contextmanager
    def recording(self) -> Iterator[None]:
        try:
            with recording(self.home, self.run):
                self.sources.drop_forgotten()
                yield
        finally:
            publish(self.home)
        if (lender := self.sources.lender) and lender.invalidations:
            notice(f"The critic is that of run {lender.id}, which was withdrawn: {lender.invalidated_why}")
        for other in self._earlier:
            if other.invalidations and other.same_result(self.run):
                notice(f"This is the result of run {other.id}, which was withdrawn: {other.invalidated_why}")

    def resolve(
        self, stage: Stage, remote: "Remote | None" = None, started: float | None = None
    ) -> StageRecord:
        """Call it under `recording`, for each stage in turn. Model calls go to `remote`, if there is one."""
        started = started or time.monotonic()
        parts = self._key_parts(stage)
        if record := self._claim(stage, parts, started):
            return record
        if not all(self._still_whole(name) for name in stage.inputs):
            if self.run.borrowed:
                self.run.borrowed.open(self.home)  # which this run cannot build again
            for earlier in self.stages[: self.stages.index(stage)]:
                self.resolve(earlier, remote)
            return self.resolve(stage, remote)
        with self._store.locked(stage.name, key_of(parts)):
            try:  # another run may have built it while this one waited
                return self._claim(stage, parts, started) or self._build(stage, parts, started, remote)
            except OutOfTime as stop:
                self.sources.logs = self.sources.logs.without(stop.unread)
                self.run.unread_turns = len(stop.unread)
        notice(f"--max-hours: {self.run.unread_turns} turns are left for the next run; going on without them")
        self._forced.discard(stage.name)
        return self.resolve(stage, remote, started)

    def _own_parts(self, stage: Stage) -> Parts:
        return own_parts(stage, self.settings, self.sources)

    def _key_parts(self, stage: Stage) -> Parts:
        return self._own_parts(stage) | {
            "inputs": {name: self._artifacts[name].content for name in stage.inputs}
        }

    def _stored(self, stage: Stage, parts: Parts) -> Artifact | None:
        with suppress(DamagedError):  # `_why_stale` reports it
            return self._store.find(stage.name, key_of(parts))
        return None

    def _reuse(self, stage: Stage, parts: Parts) -> bool:
        found = None if stage.name in self._forced else self._stored(stage, parts)
        if found:
            self._artifacts[stage.name] = found
        return found is not None

    def _still_whole(self, name: str) -> bool:
        with suppress(DamagedError):
            return open_artifact(self._artifacts[name].folder) == self._artifacts[name]
        return False

    def _why_stale(self, stage: Stage, parts: Parts) -> list[str]:
        try:
            stored = self._store.find(stage.name, key_of(parts))
        except DamagedError as error:
            return [f"damaged ({error})"]
        return ["forced"] if stored else self._why_missing(stage, parts) or ["not stored"]

    def _why_missing(self, stage: Stage, parts: Parts) -> list[str]:
        runs = [*self._earlier, self.run]
        if self.request.from_run is not None:
            runs.append(find_run(self.home, self.request.from_run, self._earlier))
        if stage.name in ("metrics", "report"):  # which are other stages after other benchmarks
            runs = [run for run in runs if run.benches == self.run.benches]
        upstream = {artifact.folder.parent.name for artifact in self._artifacts.values()}
        return why_missing(self.home, stage.name, parts, runs, upstream)

    def _claim(self, stage: Stage, parts: Parts, started: float) -> StageRecord | None:
        """Finds and records a stored artifact in one step, so that `gc` cannot come between."""
        with records_lock(self.home):
            if self._reuse(stage, parts):
                return self._record(stage, parts, started, "cached")
            if self.run.borrowed:
                save_run(self.home, self.run)
            return None

    def _build(self, stage: Stage, parts: Parts, started: float, remote: "Remote | None") -> StageRecord:
        notice(f"Building {stage.name}: {'; '.join(self._why_stale(stage, parts))}")
        forced = stage.name in self._forced
        before = self._stored(stage, parts) if forced else None
        # A forced build has a call cache of its own, which outlasts only an interruption. So has one on logs,
        # whose shards are the lasting cache.
        own_calls = self._store.scratch(stage.name, key_of(parts)).with_suffix(".sqlite")
        calls_file = own_calls if forced or stage.reads_logs else self.home / "calls.sqlite"
        with self.sources.model(calls_file, remote) if stage.uses_model else nullcontext() as model:
            inputs = Inputs(
                {name: self._artifacts[name].folder for name in stage.inputs},
                model,
                self.sources.lessons if stage.reads_lessons else None,
                self.sources.logs if stage.reads_logs else None,
                forced,
                self._deadline,
            )
            build = import_module(stage.module).build
            settings = _only(self.settings, stage.settings)
            try:
                built = self._store.build(stage.name, parts, lambda out: build(settings, inputs, out))
            except OutOfTime:
                own_calls.unlink(missing_ok=True)
                raise
            finally:
                if model:
                    self._usage[stage.name] = self._usage[stage.name].plus(model.usage)
        own_calls.unlink(missing_ok=True)
        self._forced.discard(stage.name)
        self._artifacts[stage.name] = built
        with records_lock(self.home):
            return self._record(stage, parts, started, "built", before == built if before else None)

    def _record(
        self,
        stage: Stage,
        parts: Parts,
        started: float,
        status: Literal["built", "cached"],
        identical: bool | None = None,
    ) -> StageRecord:
        artifact, usage = self._artifacts[stage.name], self._usage[stage.name]
        record = StageRecord(
            stage=stage.name,
            key=key_of(parts),
            status=status,
            seconds=round(time.monotonic() - started, 3),
            model_calls=usage.computed,
            model_seconds=round(usage.seconds, 3),
            prompts_asked=usage.asked,
            prompts_distinct=usage.distinct,
            artifact=artifact.folder.relative_to(self.home).as_posix(),
            content=artifact.content,
            identical=identical,
        )
        records = {each.stage: each for each in self.run.stages}
        known = records.get(stage.name)
        if known is None or status == "built" or known.artifact != record.artifact:
            self.run.stages = list((records | {stage.name: record}).values())
        save_run(self.home, self.run)
        return record


def _only(settings: Settings, names: tuple[str, ...]) -> Settings:
    """A copy on which reading any other setting fails, so a stage cannot depend on what its key lacks."""
    copy = settings.model_copy()
    for name in set(Settings.model_fields) - set(names):
        del copy.__dict__[name]
    return copy

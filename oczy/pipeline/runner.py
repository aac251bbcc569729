"""One run: works out each stage's key, then finds its artifact in the store or builds it."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

from oczy.core.errors import GateFailed, OutOfTime
from oczy.core.progress import notice
from oczy.metrics.catalog import publish
from oczy.model.seams import Model, Remote, Usage
from oczy.pipeline.adapters import follow_erasure
from oczy.pipeline.building import build, inputs_from
from oczy.pipeline.configure import Request, configure
from oczy.pipeline.graph import VIEWS, Stage
from oczy.pipeline.keys import Parts, own_parts
from oczy.pipeline.kinds import kind_of
from oczy.pipeline.sources import Sources
from oczy.pipeline.staleness import why_missing
from oczy.report.gate import read_gate
from oczy.stages.io import Inputs
from oczy.store.artifacts import Artifact, Store, key_of, open_artifact
from oczy.store.files import DamagedError
from oczy.store.locks import records_lock
from oczy.store.runs import Run, StageRecord, find_run, list_runs, new_run, recording, save_run


class Step(NamedTuple):
    stage: str
    key: str | None  # unknown until the stage's inputs are built
    why: list[str]  # it is stale; empty if it is stored


class Pipeline:
    def __init__(self, request: Request, home: Path, *, scheduled: bool = False) -> None:
        self.request, self.home = request, home
        self._earlier = list_runs(home)  # which refuses a home of a newer format before anything is written
        self.settings = configure(request, home, self._earlier)
        self.kind = kind_of(self.settings)
        self.stages = self.kind.through(request.stage)
        self.sources = Sources(self.settings, home, self._earlier)
        self.run: Run = new_run(request.name, self.settings.model_dump(mode="json"), scheduled=scheduled)
        asked = [request.stage] if request.stage else self.kind.results
        self._forced = set(asked if request.force else ())
        self._store, self.calls_file = Store(home), home / "calls.sqlite"
        self._artifacts: dict[str, Artifact] = {}
        self._usage: dict[str, Usage] = defaultdict(Usage)
        self._deadline = request.max_hours and time.monotonic() + 3600 * request.max_hours

    def check_inputs(self, *, data_may_come: bool = False) -> Self:
        """Loads the user's data, plug-ins and model file, so that bad input fails before any work."""
        if not (data_may_come and self.kind.source != "lessons"):
            getattr(self.sources, self.kind.source)
            self.kind.check_data(self.sources, self.settings, self.stages)
        for stage in self.stages:
            self.sources.plugins_of(stage)
        if any(stage.trains for stage in self.kind.stages):
            _ = self.sources.base
        if any(stage.uses_model for stage in self.stages):
            _ = self.sources.backends.fingerprint
        if self.sources.critic_run:
            self.run.borrowed = self.sources.critic_record
            self._artifacts["critic"] = self.run.borrowed.open(self.home)
        return self

    def plan(self) -> list[Step]:
        steps: list[Step] = []
        for stage in self.stages:
            if waits := [step.stage for step in steps if step.why and step.stage in stage.inputs]:
                own = self._why_missing(stage, own_parts(stage, self.settings, self.sources))
                steps.append(Step(stage.name, None, [*own, f"waits on {', '.join(waits)}"]))
            else:
                parts = self._key_parts(stage)
                why = [] if self._reuse(stage, parts) else self._why_stale(stage, parts)
                steps.append(Step(stage.name, key_of(parts), why))
        return steps

    def run_here(self) -> Run:
        """Every stage in turn, without Prefect."""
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
                if (folder := self.run.folder(self.home, "gate")) and not (gate := read_gate(folder)).passed:
                    raise GateFailed(f"the adapter failed its gate: {gate.reason}")
        finally:
            if self.run.consolidates and follow_erasure(self.home, self.run.consolidates, stopped=False):
                notice("A note was erased while this ran, and the adapter has learned it; consolidate again")
            publish(self.home, VIEWS)
        if (source := self.sources.critic_run) and source.invalidations:
            notice(f"The critic is that of run {source.id}, which was withdrawn: {source.invalidated_why}")
        for other in self._earlier:
            if other.invalidations and other.same_result(self.run):
                notice(f"This is the result of run {other.id}, which was withdrawn: {other.invalidated_why}")

    def resolve(
        self, stage: Stage, remote: Remote | None = None, started: float | None = None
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

    def _key_parts(self, stage: Stage) -> Parts:
        inputs = {name: self._artifacts[name].content for name in stage.inputs}
        return own_parts(stage, self.settings, self.sources) | {"inputs": inputs}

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
        upstream = {artifact.folder.parent.name for artifact in self._artifacts.values()}
        return why_missing(self.home, stage, parts, runs, upstream)

    def _claim(self, stage: Stage, parts: Parts, started: float) -> StageRecord | None:
        """Finds and records a stored artifact in one step, so that `gc` cannot come between."""
        with records_lock(self.home):
            if self._reuse(stage, parts):
                return self._record(stage, parts, started, "cached")
            if self.run.borrowed:
                save_run(self.home, self.run)
            return None

    def _build(self, stage: Stage, parts: Parts, started: float, remote: Remote | None) -> StageRecord:
        notice(f"Building {stage.name}: {'; '.join(self._why_stale(stage, parts))}")
        forced = stage.name in self._forced
        before = self._stored(stage, parts) if forced else None
        # A forced build has a call cache of its own, which outlasts only an interruption. So has one on
        # notes or logs, whose artifacts and shards are the lasting cache.
        scratch = self._store.scratch(stage.name, key_of(parts))
        own_calls, work = scratch.with_suffix(".sqlite"), scratch.with_suffix(".work")
        calls_file = own_calls if forced or stage.is_private else self.calls_file
        with self.sources.backends.open(calls_file, remote) if stage.uses_model else nullcontext() as model:
            inputs = self._inputs(stage, model)
            inputs.work = work
            try:
                built = self._store.build(stage.name, parts, partial(build, stage, self.settings, inputs))
            except OutOfTime:
                own_calls.unlink(missing_ok=True)
                raise
            finally:
                if model:
                    inputs.count(model.usage)
        own_calls.unlink(missing_ok=True)
        shutil.rmtree(work, ignore_errors=True)
        self._forced.discard(stage.name)
        self._artifacts[stage.name] = built
        with records_lock(self.home):
            return self._record(stage, parts, started, "built", before == built if before else None)

    def _inputs(self, stage: Stage, model: Model | None) -> Inputs:
        inputs = inputs_from({name: self._artifacts[name].folder for name in stage.inputs})
        inputs.forced, inputs.deadline = stage.name in self._forced, self._deadline
        inputs.count = partial(self._count, stage.name)
        if model:
            inputs.model = model
        if stage.source:
            setattr(inputs, stage.source, getattr(self.sources, stage.source))
        if stage.trains:
            inputs.base = self.sources.base
        if "grader" in stage.settings:
            inputs.grader = self.sources.grader.grade if self.sources.grader else None
        if stage.calls_modulators:
            inputs.modulators = {each.name: each.signal for each in self.sources.modulators}
        return inputs

    def _count(self, stage: str, usage: Usage) -> None:
        self._usage[stage] = self._usage[stage].plus(usage)

    def _record(
        self,
        stage: Stage,
        parts: Parts,
        started: float,
        status: Literal["built", "cached"],
        identical: bool | None = None,
    ) -> StageRecord:
        artifact, usage = self._artifacts[stage.name], self._usage[stage.name]
        self.run.kernels = parts.get("model", {}).get("kernels", self.run.kernels)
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

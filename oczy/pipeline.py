"""One run: works out each stage's key, then finds its artifact in the store or builds it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from oczy.configure import Request, configure, flatten
from oczy.curriculum.lessons import Curriculum
from oczy.curriculum.loading import load_curriculum
from oczy.graph import Stage, stages_through
from oczy.model.source import resolve_model
from oczy.resources import bundled
from oczy.settings import UNKEYED, Settings
from oczy.stages.inputs import Inputs
from oczy.store.artifacts import Artifact, Store, key_of
from oczy.store.code import code_digests, sql_digests
from oczy.store.digests import digest, file_digest
from oczy.store.runs import Run, StageRecord, new_run, save_run


class Pipeline:
    def __init__(self, request: Request, home: Path) -> None:
        self.request, self.home = request, home
        self.stages = stages_through(request.stage)
        self.settings = configure(request, home)
        self.run: Run = new_run(request.name, self.settings.model_dump(mode="json"))
        self._forced = self.stages[-1] if request.force else None
        self._store = Store(home)
        self._artifacts: dict[str, Artifact] = {}

    @cached_property
    def lessons(self) -> Curriculum:
        return load_curriculum(Path(self.settings.curriculum) if self.settings.curriculum else None)

    @cached_property
    def model_file(self) -> Path:
        return resolve_model(self.settings.model)

    def check_inputs(self) -> None:
        """Reads the curriculum and fetches the model, so that bad input fails before any work starts."""
        _ = self.lessons
        if any(stage.uses_model for stage in self.stages):
            _ = self.model_file

    def plan(self) -> dict[str, tuple[str | None, bool]]:
        """Each stage's key and whether it is stored. A key is unknown until the stage's inputs are built."""
        plan: dict[str, tuple[str | None, bool]] = {}
        for stage in self.stages:
            if all(plan[name][1] for name in stage.inputs):
                key = key_of(self._key_parts(stage))
                plan[stage.name] = key, self._reuse(stage, key) is not None
            else:
                plan[stage.name] = None, False
        return plan

    def execute(self) -> Run:
        """Runs as a Prefect flow, unless everything is stored: then not even Prefect's import is paid for."""
        if not all(stored for _, stored in self.plan().values()):
            from oczy.orchestration import run_as_flow

            return run_as_flow(self)
        with self.recording():
            for stage in self.stages:
                self.resolve(stage)
        return self.run

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Saves the run's record at the end, with the stages that it got through."""
        try:
            yield
            self.run.status = "completed"
        finally:
            save_run(self.home, self.run)

    def resolve(self, stage: Stage) -> StageRecord:
        started = time.monotonic()
        parts = self._key_parts(stage)
        key = key_of(parts)
        status: Literal["built", "cached"] = "cached"
        calls = 0
        if self._reuse(stage, key) is None:
            with self._store.locked(stage.name, key):
                if self._reuse(stage, key) is None:  # unless another run built it while this one waited
                    status, calls = "built", self._build(stage, parts)
        record = StageRecord(
            stage=stage.name,
            key=key,
            status=status,
            seconds=round(time.monotonic() - started, 3),
            model_calls=calls,
            artifact=self._artifacts[stage.name].folder.relative_to(self.home).as_posix(),
        )
        self.run.stages.append(record)
        return record

    def _reuse(self, stage: Stage, key: str) -> Artifact | None:
        found = None if stage == self._forced else self._store.find(stage.name, key)
        if found:
            self._artifacts[stage.name] = found
        return found

    def _key_parts(self, stage: Stage) -> dict[str, Any]:
        modules = [stage.module, "oczy.model.local"] if stage.uses_model else [stage.module]
        settings = flatten(self.settings.model_dump(mode="json", include=set(stage.settings)))
        parts: dict[str, Any] = {
            "settings": {name: settings[name] for name in settings if name not in UNKEYED},
            "inputs": {name: self._artifacts[name].content for name in stage.inputs},
            "code": code_digests(*modules),
        }
        if stage.reads_lessons:
            parts["lessons"] = digest(self.lessons.model_dump(mode="json"))
        if stage.uses_model:
            parts["model"] = {
                "sha256": file_digest(self.model_file),
                "llama.cpp": version("llama-cpp-python"),
            }
        if stage.reads_sql:
            parts["sql"] = sql_digests(bundled("sql"))
        return parts

    def _build(self, stage: Stage, parts: dict[str, Any]) -> int:
        """Returns the number of prompts that reached the model."""
        with ExitStack() as stack:
            model = None
            if stage.uses_model:
                from oczy.model.cache import CallCache
                from oczy.model.local import LocalModel

                cache = CallCache(None if stage == self._forced else self.home / "calls.sqlite")
                stack.enter_context(closing(cache))
                model = stack.enter_context(closing(LocalModel(self.model_file, self.settings.model, cache)))
            folders = {name: self._artifacts[name].folder for name in stage.inputs}
            inputs = Inputs(folders, model, self.lessons if stage.reads_lessons else None)
            build = import_module(stage.module).build
            settings = _only(self.settings, stage.settings)
            self._artifacts[stage.name] = self._store.build(
                stage.name, parts, lambda out: build(settings, inputs, out)
            )
            return model.calls if model else 0


def _only(settings: Settings, names: tuple[str, ...]) -> Settings:
    """A copy on which reading any other setting fails, so a stage cannot depend on what its key lacks."""
    copy = settings.model_copy()
    for name in set(Settings.model_fields) - set(names):
        del copy.__dict__[name]
    return copy

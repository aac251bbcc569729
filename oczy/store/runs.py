"""Run records: a name, the settings, and the artifact that each stage resolved to."""

import os
import secrets
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_validator

from oczy.core.errors import OczyError, TransientError, suggest
from oczy.core.progress import notice
from oczy.store.artifacts import Artifact, open_artifact
from oczy.store.files import DamagedError, read_document, write_document
from oczy.store.locks import is_locked, lock_file, locked, records_lock

FORMAT = 2  # format 1 lacks the fields that have defaults, and reads as it is
# What a run did if its record is older than the setting, where that is not the setting's default.
_UNRECORDED: dict[str, dict[str, Any]] = {"agent": {"memory": "notes"}, "model": {"note_bonus": 0.0}}


class StageRecord(BaseModel):
    stage: str
    key: str
    status: Literal["built", "cached"]
    seconds: float
    model_calls: int
    artifact: str  # relative to the home, so that a home can move
    content: str | None = None  # tells this output from another that took a deleted folder's place
    identical: bool | None = None  # of a forced rebuild, if there was an output to compare with
    model_seconds: float | None = None
    prompts_asked: int | None = None
    prompts_distinct: int | None = None

    def report(self) -> dict[str, Any]:
        shown = {"stage", "key", "status", "seconds", "model_calls", "identical"}
        return self.model_dump(include=shown, exclude_none=True)

    def open(self, home: Path, opener: Callable[[Path], Artifact] = open_artifact) -> Artifact:
        artifact = opener(home / self.artifact)
        if self.content not in (None, artifact.content):
            raise DamagedError(f"{artifact.folder}: holds another output than the one that the run used")
        return artifact


class Invalidation(BaseModel):
    at: datetime
    why: str
    erasure: bool = False  # made by `forget`


class Run(BaseModel):
    id: str
    name: str
    created_at: datetime
    status: Literal["running", "completed", "failed", "killed"] = "running"
    error: str | None = None
    scheduled: bool = False
    invalidations: list[Invalidation] = []
    settings: dict[str, Any]
    stages: list[StageRecord] = []
    borrowed: StageRecord | None = None  # the critic of another run, with which this one scores
    kernels: str | None = None  # what `model.kernels` came to, if a stage used the model
    unread_turns: int = 0  # that --max-hours left for a later run

    @field_validator("settings")
    @classmethod
    def _as_it_ran(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {
            name: old | settings[name] for name, old in _UNRECORDED.items() if name in settings
        }

    @property
    def records(self) -> list[StageRecord]:
        """Of every artifact that it needs."""
        return [*self.stages, *filter(None, [self.borrowed])]

    @property
    def dataset(self) -> str | None:
        name: str | None = self.settings.get("logs", {}).get("dataset")
        return name

    @property
    def consolidates(self) -> tuple[str, str | None] | None:
        """The name of the memories, and the user; None stands for the shared memory."""
        own = self.settings.get("adapter", {})
        return (own["memory"], own["user"]) if own.get("memory") else None

    @property
    def model(self) -> str:
        scans = self.settings.get("scan", {}).get("enabled")
        if not self.dataset and (upstream := self.settings.get("upstream", {})).get("url"):
            return str(upstream["model"])
        return "the bundled reader" if scans else str(self.settings["model"]["source"])

    @property
    def invalidated_why(self) -> str | None:
        return "; ".join(each.why for each in self.invalidations) or None

    @property
    def shown_status(self) -> str:
        return "invalidated" if self.invalidations else self.status

    def report(self) -> dict[str, Any]:
        """What `oczy run --json` prints and the flow returns."""
        unread = {"unread_turns": self.unread_turns} if self.unread_turns else {}
        return {"run": self.name, "stages": [record.report() for record in self.stages]} | unread

    def describe(self) -> dict[str, Any]:
        return {
            "run_id": self.id,
            "name": self.name,
            "status": self.shown_status,
            "model": self.model,
            "created_at": self.created_at.isoformat(),
            "scheduled": self.scheduled,
            "error": self.error,
            "invalidated_why": self.invalidated_why,
            "stages": self.report()["stages"],
        }

    def record(self, stage: str) -> StageRecord | None:
        return next((record for record in self.stages if record.stage == stage), None)

    def folder(self, home: Path, stage: str) -> Path | None:
        record = self.record(stage)
        return home / record.artifact if record else None

    def whole_folders(self, home: Path, stages: Container[str]) -> dict[str, Path]:
        """The artifacts of those of these stages that the run got through, each checked."""
        try:
            return {each.stage: each.open(home).folder for each in self.stages if each.stage in stages}
        except DamagedError as error:
            raise DamagedError(f"{error}; `oczy run --from {self.id}` builds it anew") from error

    def same_result(self, other: "Run") -> bool:
        ours, theirs = self.record("metrics"), other.record("metrics")
        return bool(ours and theirs and self.id != other.id and ours.artifact == theirs.artifact)


def default_home() -> Path:
    return Path(os.environ.get("OCZY_HOME") or ".oczy").expanduser().resolve()


def new_run(name: str | None, settings: dict[str, Any], *, scheduled: bool = False) -> Run:
    if name is not None and not (name.strip() and name.isprintable()):
        raise OczyError(f"--name: {name!r} is blank or holds control characters")
    now = datetime.now(UTC)
    run_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    return Run(id=run_id, name=name or run_id, created_at=now, scheduled=scheduled, settings=settings)


def record_file(home: Path, run: Run) -> Path:
    return home / "runs" / f"{run.id}.json"


def page_file(home: Path, run: Run) -> Path:
    return home / "reports" / f"{run.id}.html"


def save_run(home: Path, run: Run) -> None:
    """Call it under `records_lock`."""
    write_document(record_file(home, run), FORMAT, run.model_dump(mode="json"))


def follow_artifacts(home: Path, runs: Sequence[Run], contents: Mapping[Path, str | None]) -> None:
    """Brings the records in line with artifacts that an erasure changed. None stands for a deleted one."""
    for run in runs:
        before = run.model_copy(deep=True)
        for record in run.records:
            record.content = contents.get(home / record.artifact, record.content)
        run.stages = [each for each in run.stages if contents.get(home / each.artifact, True)]
        if run.borrowed and not contents.get(home / run.borrowed.artifact, True):
            run.borrowed = None
        if run != before:
            save_run(home, run)


def alive_lock(run: Run) -> str:
    return f"run-{run.id}"


@contextmanager
def recording(home: Path, run: Run) -> Iterator[None]:
    """Keeps the run on record as running, and then as completed or failed."""

    def save() -> None:
        with records_lock(home):
            save_run(home, run)

    try:
        with locked(home, alive_lock(run)):
            save()
            try:
                yield
            except BaseException as error:
                run.status, run.error = "failed", _describe(error)
                with suppress(TransientError, OSError):  # on a full disk, the first error is the one to show
                    save()
                raise
            run.status = "completed"
            save()
    finally:
        with suppress(OSError):
            lock_file(home, alive_lock(run)).unlink()


def _describe(error: BaseException) -> str:
    text = (str(error) or type(error).__name__) if isinstance(error, Exception) else "interrupted"
    return text.encode(errors="backslashreplace").decode().replace("\0", "")


def _leave_out(error: DamagedError) -> None:
    notice(f"{error}; that run is left out")


def list_runs(home: Path, on_damage: Callable[[DamagedError], object] = _leave_out) -> list[Run]:
    """Oldest first."""
    runs = []
    for path in (home / "runs").glob("[!.]*.json"):
        try:
            run = _read_run(path)
            if run.status == "running" and not is_locked(home, alive_lock(run)):
                run = _read_run(path)  # it may have ended just now
                run.status = "killed" if run.status == "running" else run.status
            runs.append(run)
        except DamagedError as error:
            if path.exists():  # or else `gc` has just expired it
                on_damage(error)
    return sorted(runs, key=lambda run: run.created_at)


def _read_run(path: Path) -> Run:
    try:
        return Run.model_validate(read_document(path, FORMAT))
    except ValidationError as error:
        raise DamagedError(f"{path}: not a run record ({error.errors()[0]['msg']})") from error


def require_runs(home: Path) -> list[Run]:
    runs = list_runs(home)
    if not runs:
        raise OczyError(f"{home}: holds no run yet; `oczy run` makes one, and OCZY_HOME names the folder")
    return runs


def name_holders(runs: Sequence[Run]) -> dict[str, Run]:
    """The latest run of each name. One that is under way or was killed does not take a name from another."""
    return {run.name: run for run in sorted(runs, key=lambda run: run.status in ("completed", "failed"))}


def labels(runs: Sequence[Run]) -> dict[str, str]:
    """What each id goes by: the run's name or, if another run holds that, the id itself."""
    return {run.id: run.id for run in runs} | {run.id: name for name, run in name_holders(runs).items()}


def find_critic_run(home: Path, name: str, runs: Sequence[Run] | None = None) -> Run:
    """As `find_run`, but runs that only score do not take the name from the one whose critic they use."""
    runs = list_runs(home) if runs is None else runs
    trained = [run for run in runs if run.record("critic") and name in (run.name, run.id)]
    return find_run(home, name, trained or runs)


def find_run(home: Path, name: str, runs: Sequence[Run] | None = None) -> Run:
    """The run with that id, or the holder of that name."""
    runs = list_runs(home) if runs is None else runs
    if run := (name_holders(runs) | {run.id: run for run in runs}).get(name):
        return run
    hint = suggest(name, {run.name for run in runs[-20:]}) if runs else "`oczy run` makes one"
    raise OczyError(f"{home}: no run is named '{name}'; {hint}")

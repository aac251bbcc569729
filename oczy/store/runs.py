"""Run records: a name, the settings, and the artifact that each stage resolved to."""

import os
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from oczy.errors import OczyError, suggest
from oczy.store.files import DamagedError, read_document, write_document

FORMAT = 1


class StageRecord(BaseModel):
    stage: str
    key: str
    status: Literal["built", "cached"]
    seconds: float
    model_calls: int
    artifact: str  # relative to the home, so that a home can move


class Run(BaseModel):
    id: str
    name: str
    created_at: datetime
    status: Literal["completed", "failed"] = "failed"
    settings: dict[str, Any]
    stages: list[StageRecord] = []

    def report(self) -> dict[str, Any]:
        """What `oczy run --json` prints and the flow returns."""
        return {
            "run": self.name,
            "stages": [record.model_dump(exclude={"artifact"}) for record in self.stages],
        }

    def folder(self, home: Path, stage: str) -> Path | None:
        return next((home / record.artifact for record in self.stages if record.stage == stage), None)


def default_home() -> Path:
    return Path(os.environ.get("OCZY_HOME") or ".oczy").expanduser().resolve()


def new_run(name: str | None, settings: dict[str, Any]) -> Run:
    if name is not None and not (name.strip() and name.isprintable()):
        raise OczyError(f"--name: {name!r} is blank or holds control characters")
    now = datetime.now(UTC)
    run_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    return Run(id=run_id, name=name or run_id, created_at=now, settings=settings)


def save_run(home: Path, run: Run) -> None:
    write_document(home / "runs" / f"{run.id}.json", FORMAT, run.model_dump(mode="json"))


def list_runs(home: Path) -> list[Run]:
    """Oldest first."""
    runs = []
    for path in (home / "runs").glob("[!.]*.json"):
        try:
            runs.append(Run.model_validate(read_document(path, FORMAT)))
        except ValidationError as error:
            raise DamagedError(f"{path}: not a run record ({error.errors()[0]['msg']})") from error
    return sorted(runs, key=lambda run: run.created_at)


def find_run(home: Path, name: str) -> Run:
    """The latest run of that name, or the run with that id."""
    runs = list_runs(home)
    for run in reversed(runs):
        if name in (run.name, run.id):
            return run
    hint = suggest(name, {run.name for run in runs[-20:]}) if runs else "`oczy run` makes one"
    raise OczyError(f"{home}: no run is named '{name}'; {hint}")

"""What a run reads from outside the store's graph. Each is loaded once, when it is first needed."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from oczy.curriculum.lessons import Curriculum
from oczy.curriculum.loading import load_curriculum
from oczy.errors import OczyError
from oczy.logs.snapshot import Snapshot, take_snapshot
from oczy.model.source import resolve_model
from oczy.settings import Settings
from oczy.store.artifacts import read_manifest
from oczy.store.digests import file_digest
from oczy.store.runs import Run, StageRecord, find_lender

if TYPE_CHECKING:
    from oczy.model.local import LocalModel, Remote

_SHAPES_VECTORS = ("layers", "reply_layers", "pooling", "chat_template")


class Sources:
    def __init__(self, settings: Settings, home: Path, runs: Sequence[Run]) -> None:
        self._settings, self._home = settings, home
        self.lender = find_lender(home, settings.logs.critic, runs) if settings.logs.critic else None

    @cached_property
    def lessons(self) -> Curriculum:
        return load_curriculum(Path(self._settings.curriculum) if self._settings.curriculum else None)

    @cached_property
    def model_file(self) -> Path:
        return resolve_model(self._settings.model)

    @contextmanager
    def model(self, calls_file: Path | None, remote: "Remote | None" = None) -> Iterator["LocalModel"]:
        from oczy.model.cache import CallCache
        from oczy.model.local import LocalModel

        with (
            closing(CallCache(calls_file)) as cache,
            closing(LocalModel(self.model_file, self._settings.model, cache, remote)) as model,
        ):
            yield model

    @cached_property
    def logs(self) -> Snapshot:
        assert self._settings.logs.dataset is not None
        return take_snapshot(self._home, self._settings.logs.dataset, self._settings.limit)

    def drop_forgotten(self) -> None:
        """`forget` waits for no run that is not on record yet, so one that now is must look again."""
        if "logs" in vars(self) and self.logs.outlived():
            del self.logs

    @cached_property
    def lent_critic(self) -> StageRecord:
        """Of the run that `logs.critic` names, once it is sure that its vectors were this model's."""
        run = self.lender
        assert run is not None
        record, encoded = run.record("critic"), run.record("rollout") or run.record("encode")
        if record is None or encoded is None:
            raise OczyError(f"run '{run.name}' trained no critic; `oczy run critic --from {run.id}` does")
        folders = run.whole_folders(self._home, ("critic", encoded.stage))
        if not (folders["critic"] / "critic.json").exists():
            raise OczyError(
                f"run '{run.name}' lost its critic when a conversation was forgotten; "
                f"`oczy run --from {run.id}` trains another"
            )
        theirs, ours = Settings.model_validate(run.settings).model, self._settings.model
        if read_manifest(folders[encoded.stage])["key_parts"]["model"]["sha256"] != file_digest(
            self.model_file
        ):
            raise OczyError(
                f"{ours.source}: not the model that the critic of run '{run.name}' was trained on "
                f"({theirs.source}, as it was then); a critic reads the states of one model only"
            )
        for name in _SHAPES_VECTORS:
            if getattr(theirs, name) != getattr(ours, name):
                raise OczyError(f"model.{name}: the critic of run '{run.name}' needs {getattr(theirs, name)}")
        return record

"""What a run reads from outside the store's graph. Each is loaded once, when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from oczy.agent.memories import stored_notes, whose
from oczy.agent.memory.notes import Note
from oczy.core.errors import NoNotes, OczyError
from oczy.core.extras import require_extra
from oczy.core.resources import bundled
from oczy.core.settings import Settings
from oczy.datasets.dataset import dataset_folder
from oczy.datasets.snapshot import Snapshot, take_snapshot
from oczy.experiment.cases import Chat, Fact, read_cases, read_facts
from oczy.experiment.coding.tasks import Library, read_library
from oczy.experiment.lessons import Curriculum
from oczy.experiment.loading import BUNDLED, load_curriculum
from oczy.model.backends import Backends
from oczy.model.seams import BaseWeights
from oczy.pipeline.graph import Stage
from oczy.pipeline.plugins import Plugin
from oczy.store.artifacts import read_manifest
from oczy.store.runs import Run, StageRecord, find_critic_run

_SHAPES_VECTORS = ("layers", "reply_layers", "pooling", "chat_template")


class Sources:
    def __init__(self, settings: Settings, home: Path, runs: Sequence[Run]) -> None:
        self._settings, self._home = settings, home
        self.backends = Backends(settings)
        self.critic_run = find_critic_run(home, settings.logs.critic, runs) if settings.logs.critic else None

    @cached_property
    def lessons(self) -> Curriculum:
        named = self._settings.curriculum or "chat"
        return load_curriculum(bundled("data") / BUNDLED[named] if named in BUNDLED else Path(named))

    @cached_property
    def chats(self) -> list[Chat]:
        return read_cases(Path(self._settings.bench.data or bundled("data") / "bench" / "chat.json"), Chat)

    @cached_property
    def facts(self) -> list[Fact]:
        return read_facts(Path(self._settings.bench.data or bundled("data") / "bench" / "facts.jsonl"))

    @cached_property
    def library(self) -> Library:
        return read_library(Path(self._settings.bench.data or bundled("data") / "bench" / "conventions.toml"))

    @cached_property
    def logs(self) -> Snapshot:
        assert self._settings.logs.dataset is not None
        return take_snapshot(self._home, self._settings.logs.dataset, self._settings.limit)

    @cached_property
    def taught(self) -> list[Fact] | Curriculum:
        """In the weights benchmark."""
        return self.facts if self._settings.bench.data else self.lessons

    @cached_property
    def notes(self) -> list[Note]:
        """Those that hold, of the memory that is consolidated."""
        name, user = self._settings.adapter.memory, self._settings.adapter.user
        assert name is not None
        dataset_folder(self._home, name)  # which checks the name
        notes = [each for each in stored_notes(self._home, name, user) if each.is_active]
        if not notes:
            raise NoNotes(
                f"{whose(user)} in '{name}' has no notes to consolidate; "
                "`oczy serve` and `oczy teach` write them, under their --dataset"
            )
        if len(notes) > (most := self._settings.examples.most_notes):
            raise OczyError(
                f"{whose(user)} in '{name}' has {len(notes):,} notes, and examples.most_notes is {most:,}; "
                "raise it if there is time and memory for them"
            )
        return notes

    @cached_property
    def base(self) -> BaseWeights:
        """Also checks that there is something to train with."""
        require_extra("weights", "training")
        if device := self._settings.adapter.device:
            from oczy.consolidation.network import check_device

            check_device(device)
        return self.backends.base_weights()

    @cached_property
    def grader(self) -> Plugin | None:
        return Plugin(self._settings.grader, "grader") if self._settings.grader else None

    @cached_property
    def modulators(self) -> list[Plugin]:
        named = self._settings.replay.modulators or ()
        return [Plugin(each, "replay.modulators") for each in named if ":" in each]

    def plugins_of(self, stage: Stage) -> list[Plugin]:
        graders = [self.grader] if "grader" in stage.settings and self.grader else []
        return graders + (self.modulators if stage.calls_modulators else [])

    def drop_forgotten(self) -> None:
        """`forget` waits for no run that is not on record yet, so one that now is must look again."""
        if "logs" in vars(self) and self.logs.outlived():
            del self.logs

    @cached_property
    def critic_record(self) -> StageRecord:
        """Of the run that `logs.critic` names, once it is sure that its vectors were this model's."""
        run = self.critic_run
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
        trained_on = read_manifest(folders[encoded.stage])["key_parts"]["model"]["sha256"]
        if trained_on != self.backends.reader.fingerprint["sha256"]:
            raise OczyError(
                f"{ours.source}: not the model that the critic of run '{run.name}' was trained on "
                f"({theirs.source}, as it was then); a critic reads the states of one model only"
            )
        for name in _SHAPES_VECTORS:
            if getattr(theirs, name) != getattr(ours, name):
                raise OczyError(f"model.{name}: the critic of run '{run.name}' needs {getattr(theirs, name)}")
        return record

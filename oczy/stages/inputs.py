"""What a stage is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from oczy.curriculum.lessons import Curriculum
    from oczy.logs.reading import Reader
    from oczy.logs.snapshot import Snapshot
    from oczy.model.calls import Model


@dataclass(frozen=True)
class Inputs:
    """Only what the graph declares for the stage, and so only what its key covers."""

    artifacts: Mapping[str, Path]
    _model: "Model | None" = None
    _lessons: "Curriculum | None" = None
    _logs: "Snapshot | None" = None
    forced: bool = False  # it must not reuse shards
    deadline: float | None = None  # on `time.monotonic`'s clock

    @property
    def reader(self) -> "Reader":
        return cast("Reader", self.model)

    @property
    def logs(self) -> "Snapshot":
        assert self._logs is not None, "the graph does not give this stage the dataset"
        return self._logs

    @property
    def model(self) -> "Model":
        assert self._model is not None, "the graph does not give this stage the model"
        return self._model

    @property
    def lessons(self) -> "Curriculum":
        assert self._lessons is not None, "the graph does not give this stage the curriculum folder"
        return self._lessons

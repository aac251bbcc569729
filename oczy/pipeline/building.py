"""Calls a stage's `build` with only what the stage declares, and so only what its key covers."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from oczy.core.settings import Settings
from oczy.pipeline.graph import Stage, tables_in
from oczy.stages.io import Inputs, Output


def inputs_from(artifacts: Mapping[str, Path], **more: object) -> Inputs:
    return Inputs(artifacts=artifacts, tables=tables_in(artifacts), **more)


def build(stage: Stage, settings: Settings, inputs: Inputs, folder: Path) -> None:
    import_module(stage.module).build(only(settings, stage.settings), inputs, Output(folder, stage.tables))


def only(settings: Settings, names: tuple[str, ...]) -> Settings:
    """A copy on which reading any other setting fails."""
    copy = settings.model_copy()
    for name in set(Settings.model_fields) - set(names):
        del copy.__dict__[name]
    return copy

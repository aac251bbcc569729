"""llama.cpp as a back end: one GGUF model, which both writes and reads."""

from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.llamacpp.kernels.build import kernels_name, source_digest
from oczy.model.llamacpp.parts import model_digest
from oczy.model.llamacpp.processor import check_processor
from oczy.model.llamacpp.source import resolve_model
from oczy.model.seams import Remote

if TYPE_CHECKING:
    from oczy.model.llamacpp.local import LocalModel


class LlamaCpp:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings

    @cached_property
    def _file(self) -> Path:
        return resolve_model(self._settings)

    @property
    def fingerprint(self) -> dict[str, str]:
        parts = {"sha256": model_digest(self._file), "llama.cpp": version("llama-cpp-python")}
        parts["kernels"] = kernels_name(self._settings)
        return parts | ({"the kernels' code": source_digest()[:12]} if parts["kernels"] == "oczy" else {})

    def open(self, cache: CallCache, remote: Remote | None) -> "LocalModel":
        check_processor()  # before llama.cpp is loaded
        from oczy.model.llamacpp.local import LocalModel

        return LocalModel(self._file, self._settings, cache, remote)

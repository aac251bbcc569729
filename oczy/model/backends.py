"""Chooses the back ends that the settings ask for. Nothing is fetched or loaded until it is needed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from oczy.core.errors import OczyError
from oczy.core.settings import Settings
from oczy.model.cache import CallCache
from oczy.model.llamacpp.backend import LlamaCpp
from oczy.model.llamacpp.source import check_trainable, resolve_base
from oczy.model.seams import BaseWeights, Model, Opened, Remote, StateReader, Writer

T = TypeVar("T", bound=Opened, covariant=True)


class Backend(Protocol[T]):
    """Its module's code enters the keys of the stages that use the model. Import what is slow in `open`."""

    @property
    def fingerprint(self) -> dict[str, str]:
        """For those keys too: all else that its results depend on, but for the `model` settings.

        A state reader's has the `sha256` of its weights, which critics and memories are tied to.
        """

    def open(self, cache: CallCache, remote: Remote | None) -> T: ...


class Backends:
    def __init__(self, settings: Settings) -> None:
        local = LlamaCpp(settings.model)
        self.reader: Backend[StateReader] = local
        self.writer: Backend[Writer] = local
        if settings.upstream.url:
            from oczy.model.upstream.writer import UpstreamBackend

            self.writer = UpstreamBackend(settings)
        self._settings = settings

    @property
    def modules(self) -> set[str]:
        return {type(self.reader).__module__, type(self.writer).__module__}

    @property
    def fingerprint(self) -> dict[str, Any]:
        reader, writer = self.reader.fingerprint, self.writer.fingerprint
        return reader | ({} if writer == reader else {"writer": writer})

    def base_weights(self) -> BaseWeights:
        """What an adapter for the writer is trained on. It fetches them, so call it before any work."""
        if self._settings.upstream.url:
            raise OczyError("upstream.url: oczy cannot train an upstream model; set upstream.url=null")
        check_trainable(self._settings.model)
        _ = self.fingerprint  # which refuses a checkpoint that llama.cpp could not serve
        return resolve_base(self._settings.model)

    @contextmanager
    def open(self, calls_file: Path | None, remote: Remote | None = None) -> Iterator[Model]:
        """With no file, calls are cached only while the model is open."""
        with closing(CallCache(calls_file)) as cache, ExitStack() as stack:
            opened: dict[object, Any] = {
                each: stack.enter_context(closing(each.open(cache, remote)))
                for each in dict.fromkeys((self.reader, self.writer))
            }
            yield Model(opened[self.writer], opened[self.reader], self._settings.model.layers)

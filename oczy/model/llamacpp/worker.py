"""What a cluster's worker does: loads the model once, and runs the chunks that it is sent."""

import os
import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oczy.core.cores import usable_cores
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.model.calls import Completion
from oczy.model.llamacpp.batching import Batcher, Task, Tokens
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.local import load, model_identity
from oczy.model.llamacpp.processor import check_processor


class ModelSpec(NamedTuple):
    path: Path
    identity: str  # what the results will be cached under
    settings: ModelSettings


_loaded: dict[ModelSpec, tuple[Llama, Batcher]] = {}
_turn = threading.Lock()  # a worker may have several threads, but it has one model


def compute(spec: ModelSpec, chunk: Sequence[Tokens], task: Task, *, sharing_host: int) -> list[Completion]:
    """`sharing_host` counts the workers that share this machine's cores, this one included."""
    with _turn:
        if spec not in _loaded:
            while _loaded:
                _loaded.popitem()[1][0].close()
            llama = _load(spec, spec.settings.threads or max(1, usable_cores() // sharing_host))
            _loaded[spec] = llama, Batcher(llama)
        return _loaded[spec][1].run(chunk, task)


def _load(spec: ModelSpec, threads: int) -> Llama:
    worker = f"the worker on {socket.gethostname()} (process {os.getpid()})"
    if not spec.path.is_file():
        raise OczyError(f"{spec.path}: {worker} cannot see this file; share the home at the same path")
    if model_identity(spec.path, spec.settings) != spec.identity:
        raise OczyError(
            f"{spec.path}: {worker} has another model file, llama-cpp-python or oczy than this run; "
            "install the same versions everywhere"
        )
    check_processor()
    llama = load(spec.path, spec.settings.model_copy(update={"threads": threads}))
    notice(f"Loaded the model in {worker}, with {threads} of its cores")
    return llama

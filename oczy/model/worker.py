"""What a cluster's worker does: loads the model once, and runs the chunks that it is sent."""

import os
import socket
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from oczy.cores import usable_cores
from oczy.errors import OczyError
from oczy.model.batching import Batcher, Task, Tokens
from oczy.model.calls import Completion
from oczy.model.llama import Llama
from oczy.model.local import model_identity
from oczy.progress import notice


class ModelSpec(NamedTuple):
    path: Path
    identity: str  # what the results will be cached under
    context: int
    batch: int
    threads: int | None
    gpu_layers: int


_loaded: dict[ModelSpec, tuple[Llama, Batcher]] = {}
_turn = threading.Lock()  # a worker may have several threads, but it has one model


def compute(spec: ModelSpec, chunk: Sequence[Tokens], task: Task, *, sharing_host: int) -> list[Completion]:
    """`sharing_host` counts the workers that share this machine's cores, this one included."""
    with _turn:
        if spec not in _loaded:
            while _loaded:
                _loaded.popitem()[1][0].close()
            llama = _load(spec, spec.threads or max(1, usable_cores() // sharing_host))
            _loaded[spec] = llama, Batcher(llama)
        return _loaded[spec][1].run(chunk, task)


def _load(spec: ModelSpec, threads: int) -> Llama:
    worker = f"the worker on {socket.gethostname()} (process {os.getpid()})"
    if not spec.path.is_file():
        raise OczyError(f"{spec.path}: {worker} cannot see this file; share the home at the same path")
    if model_identity(spec.path) != spec.identity:
        raise OczyError(
            f"{spec.path}: {worker} has another model file, llama-cpp-python or oczy than this run; "
            "install the same versions everywhere"
        )
    llama = Llama(
        spec.path, context=spec.context, sequences=spec.batch, threads=threads, gpu_layers=spec.gpu_layers
    )
    notice(f"Loaded the model in {worker}, with {threads} of its cores")
    return llama

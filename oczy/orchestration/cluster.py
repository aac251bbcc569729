"""Sends chunks of model calls to Dask workers, each as a Prefect task.

The chunks are those of a single process, and their results are committed in the same order by the run's own
process. So a worker holds nothing that its death could lose, and only reads the home.
"""

import logging
import signal
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import distributed
from distributed.comm.addressing import get_address_host
from prefect import Task as PrefectTask
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings, temporary_settings
from prefect_dask.task_runners import DaskTaskRunner, PrefectDaskFuture

from oczy.core.errors import OczyError, TransientError
from oczy.core.progress import notice
from oczy.model.calls import Completion
from oczy.model.llamacpp import worker
from oczy.model.llamacpp.batching import Task, Tokens
from oczy.model.llamacpp.kernels.build import kernels_name
from oczy.model.llamacpp.local import model_identity
from oczy.model.llamacpp.parts import copy_model
from oczy.model.llamacpp.processor import check_processor
from oczy.model.llamacpp.source import resolve_model
from oczy.orchestration.server import configured_server
from oczy.pipeline.runner import Pipeline

_AHEAD = 2  # chunks under way per worker: one to compute, and one so that it does not wait for the next
_POLL_SECONDS = 1


class Cluster:
    """Connects when the first chunk comes, so a run whose calls are all cached needs no cluster."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._settings = pipeline, pipeline.settings.dask
        self._stack = ExitStack()
        self._runner: DaskTaskRunner | None = None

    def compute(self, chunks: Sequence[Sequence[Tokens]], task: Task) -> Iterator[list[Completion]]:
        waiting = deque(chunks)
        sent: deque[PrefectDaskFuture[list[Completion]]] = deque()
        try:
            while waiting or sent:
                runner = self._runner or self._connect()
                hosts = self._hosts(runner)
                while waiting and len(sent) < _AHEAD * hosts.total():
                    # Opaque to Prefect and Dask, which would otherwise search every token for futures.
                    work = SimpleNamespace(spec=self._spec, chunk=waiting.popleft(), task=task, hosts=hosts)
                    sent.append(runner.submit(_CHUNK, {"work": work}))
                try:
                    yield sent[0].result(timeout=_POLL_SECONDS)
                    sent.popleft()
                except TimeoutError:
                    continue
        except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
            self.close()  # a retry starts afresh
            place = f"dask.address {self._settings.address}" if self._settings.address else "dask.workers"
            raise TransientError(f"{place}: {str(error).partition(chr(10))[0]}") from error

    @cached_property
    def _spec(self) -> worker.ModelSpec:
        settings = self._pipeline.settings.model
        path = resolve_model(settings)
        visible = _shared(path, self._pipeline.home) if self._settings.address else path
        pinned = settings.model_copy(update={"kernels": kernels_name(settings)})  # the same on every worker
        return worker.ModelSpec(visible.absolute(), model_identity(path, pinned), pinned)

    def _connect(self) -> DaskTaskRunner:
        local = {
            "n_workers": self._settings.workers,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # its status pages, on any free port
            "memory_limit": 0,  # the mapped model would count against each worker
            "silence_logs": logging.CRITICAL,
            "env": {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"},
        }
        runner = DaskTaskRunner(
            address=self._settings.address,
            cluster_kwargs=None if self._settings.address else local,
            client_kwargs={"timeout": min(self._settings.patience, 30) if self._settings.address else 120},
        )
        self._stack.enter_context(runner)
        client = runner.client
        if not self._settings.address:
            client.run(_ignore_ctrl_c)
        self._hosts(runner)
        try:
            client.run(check_processor)
            problems = client.run(_cannot_report, get_current_settings().api.url)
        except ImportError as error:
            raise OczyError(f"dask.address: a worker lacks oczy or its dask extra ({error})") from error
        for address, problem in problems.items():
            if problem:
                raise OczyError(
                    f"the Dask worker {address} cannot reach this run's Prefect server; "
                    "set PREFECT_API_URL to one that every machine reaches"
                )
        self._runner = runner
        return runner

    def close(self) -> None:
        self._runner = None
        self._stack.close()

    def _hosts(self, runner: DaskTaskRunner) -> Counter[str]:
        """The number of workers on each machine. Waits until there is a worker."""
        deadline, told = time.monotonic() + self._settings.patience, False
        while not (workers := runner.client.nthreads()):  # type: ignore[no-untyped-call]
            if time.monotonic() > deadline:
                raise ConnectionError(f"no worker came within {self._settings.patience} s (dask.patience)")
            if not told:
                notice("Waiting for a Dask worker")
                told = True
            time.sleep(_POLL_SECONDS)
        return Counter(map(get_address_host, workers))


def _compute(work: SimpleNamespace) -> list[Completion]:
    host = get_address_host(distributed.get_worker().address)
    return worker.compute(work.spec, work.chunk, work.task, sharing_host=work.hosts[host] or 1)


_CHUNK = PrefectTask(_compute, name="model-calls", cache_policy=NO_CACHE, persist_result=False)


def _ignore_ctrl_c() -> None:
    """It reaches a local cluster's workers too, but it is the run that ends them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _cannot_report(url: str) -> bool:
    try:
        with temporary_settings({"api.url": url, "client.max_retries": 0}):
            configured_server()
    except OczyError:
        return True
    return False


def _shared(model: Path, home: Path) -> Path:
    """A copy in the home, which is the one folder that every worker is sure to see."""
    return copy_model(model, home / "models")

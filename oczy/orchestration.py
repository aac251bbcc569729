"""The one module that talks to Prefect: each stage is a task, and the store is the only cache."""

import os

# Prefect reads these when it is imported, and its temporary server inherits them.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)

import logging
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import getproxies

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.flows import Flow, load_flow_from_entrypoint
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Completed

from oczy.configure import Request
from oczy.errors import OczyError
from oczy.graph import Stage
from oczy.pipeline import Pipeline
from oczy.resources import bundled
from oczy.store.runs import Run, default_home

__all__ = ["flow", "run_as_flow", "run_stages"]

# The command line has read and checked its inputs by the time that the flow starts; the flow takes them over.
_prepared: ContextVar[Pipeline | None] = ContextVar("prepared", default=None)
# If this process is killed, its end of the pipe closes, and the temporary server is not left running.
_WATCHDOG = """
import contextlib, os, shutil, signal, sys
sys.stdin.read()
with contextlib.suppress(ProcessLookupError):
    os.kill(int(sys.argv[1]), signal.SIGKILL)
shutil.rmtree(sys.argv[2], ignore_errors=True)
"""


def run_stages(request: Request) -> dict[str, Any]:
    """The body of every flow."""
    pipeline = _prepared.get() or Pipeline(request, default_home())
    pipeline.check_inputs()
    with pipeline.recording():
        for stage in pipeline.stages:
            _run_stage(pipeline, stage)
    return pipeline.run.report()


def _run_stage(pipeline: Pipeline, stage: Stage) -> None:
    @task(name=stage.name, cache_policy=NO_CACHE, persist_result=False)
    def resolve() -> object:
        return Completed(name="Cached") if pipeline.resolve(stage).status == "cached" else None

    resolve()  # called, not submitted: in the main thread, Ctrl-C reaches it


def run_as_flow(pipeline: Pipeline) -> Run:
    whole: Flow[..., Any] = load_flow_from_entrypoint(f"{bundled('flows') / 'pipeline.py'}:pipeline")
    token = _prepared.set(pipeline)
    try:
        with _quiet_console(), _server():
            whole(**asdict(pipeline.request))
    finally:
        _prepared.reset(token)
    return pipeline.run


@contextmanager
def _quiet_console() -> Iterator[None]:
    """The command line reports progress and errors itself. A server still gets Prefect's logs."""
    consoles = {
        handler: handler.level for handler in logging.getLogger().handlers if handler.name == "console"
    }
    for handler in consoles:
        handler.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for handler, level in consoles.items():
            handler.setLevel(level)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started in this block never gets SIGINT. This one gets it when the block ends."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _server() -> Iterator[None]:
    """The configured server, or else a temporary one on loopback with a database of its own."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise OczyError(
                    f"PREFECT_API_URL: no server answers at {url} ({error}); start it, or unset this"
                )
        yield
        return
    from prefect.server.api.server import SubprocessASGIServer

    # Behind a proxy, requests to loopback would otherwise be sent there.
    os.environ["no_proxy"] = ",".join(filter(None, [getproxies().get("no"), "127.0.0.1"]))
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="oczy-prefect-"))
        stack.enter_context(
            temporary_settings({"server.database.connection_url": f"sqlite+aiosqlite:///{folder}/prefect.db"})
        )
        server = SubprocessASGIServer()
        stack.callback(server.stop)
        with _deaf_to_ctrl_c():  # or the server would die first, and Prefect would retry it for a minute
            server.start(timeout=120)
        assert server.server_process is not None
        command = [sys.executable, "-I", "-c", _WATCHDOG, str(server.server_process.pid), folder]
        watchdog = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        )
        stack.callback(watchdog.kill)
        stack.enter_context(temporary_settings({"api.url": server.api_url}))
        # Queued logs and events must go out while there is still a server to take them.
        stack.callback(EventsWorker.drain_all)
        stack.callback(APILogWorker.drain_all)
        yield

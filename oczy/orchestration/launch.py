"""Runs a pipeline that the command line or the Python API has prepared, as the bundled flow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from typing import Any

from prefect.flows import Flow, load_flow_from_entrypoint

from oczy.core.progress import bound
from oczy.core.resources import bundled
from oczy.orchestration.server import configured_server, flush, reporting_to
from oczy.orchestration.tasks import prepared
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import Run


def entrypoint(name: str) -> str:
    return f"{bundled('flows') / name}.py:{name}"


def bundled_flow(name: str) -> Flow[..., Any]:
    return load_flow_from_entrypoint(entrypoint(name))


def run_as_flow(pipeline: Pipeline, temporary_server: Callable[[], str] | None) -> Run:
    """`temporary_server` gives the address of a server to use if none is configured."""
    address = None if configured_server() else temporary_server
    with bound(prepared, pipeline), quiet_console(), reporting_to(address()) if address else nullcontext():
        try:
            bundled_flow("pipeline")(**asdict(pipeline.request))
        finally:
            flush()
    return pipeline.run


@contextmanager
def quiet_console() -> Iterator[None]:
    """The command line reports progress and errors itself. A server still gets Prefect's logs."""
    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            if handler.name == "console":
                stack.callback(handler.setLevel, handler.level)
                handler.setLevel(logging.CRITICAL)
        yield

"""Runs a pipeline that the command line or the Python API has prepared, as the bundled flow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from typing import Any

from prefect.flows import Flow, load_flow_from_entrypoint

from oczy.orchestration.server import configured_server, flush, reporting_to
from oczy.orchestration.tasks import prepared
from oczy.pipeline import Pipeline
from oczy.resources import bundled
from oczy.store.runs import Run


def entrypoint(name: str) -> str:
    return f"{bundled('flows') / name}.py:{name}"


def run_as_flow(pipeline: Pipeline, spare_server: Callable[[], str] | None) -> Run:
    """`spare_server` gives the address of a server to use if none is configured."""
    whole: Flow[..., Any] = load_flow_from_entrypoint(entrypoint("pipeline"))
    token = prepared.set(pipeline)
    try:
        spare = None if configured_server() else spare_server
        with quiet_console(), reporting_to(spare()) if spare else nullcontext():
            try:
                whole(**asdict(pipeline.request))
            finally:
                flush()
    finally:
        prepared.reset(token)
    return pipeline.run


@contextmanager
def quiet_console() -> Iterator[None]:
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

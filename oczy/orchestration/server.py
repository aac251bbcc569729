"""The Prefect server that a command reports to: the configured one, or one that it starts on loopback."""

import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import getproxies

from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from oczy.core.errors import OczyError
from oczy.orchestration.processes import comes_up, listens, server_process


def configured_server() -> str | None:
    """Its address, once it has answered."""
    url = get_current_settings().api.url
    if url and (error := _unreachable()):
        raise OczyError(f"PREFECT_API_URL: no server answers at {url} ({error}); start it, or unset this")
    return url


@contextmanager
def reporting_to(url: str) -> Iterator[None]:
    _bypass_proxy()
    with temporary_settings({"api.url": url}):
        yield


@contextmanager
def local_server(folder: Path, port: int) -> Iterator[str]:
    """`prefect server start`, with its UI, keeping its history and its log in the folder."""
    _bypass_proxy()
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise OczyError(
            f"--port {port}: {os.strerror(error.errno or 0)}. Choose another or, "
            f"if that is a Prefect server, set PREFECT_API_URL=http://127.0.0.1:{port}/api"
        ) from error
    url, log = f"http://127.0.0.1:{port}/api", folder / "server.log"
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "PREFECT_API_URL": url,
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),  # by default it writes into its package
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    command = ["-m", "prefect", "--no-prompt", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    with server_process(command, settings, log, grace=20) as server, reporting_to(url):
        if not comes_up(server, lambda: listens(port) and not _unreachable()):
            raise OczyError(f"{log}: the Prefect server did not start; this log says why")
        try:
            yield url
        finally:
            flush()


def flush() -> None:
    """Sends queued logs and events while there is still a server to take them."""
    with ThreadPoolExecutor(1) as outside_any_event_loop:  # in a notebook's, these would not wait
        outside_any_event_loop.submit(APILogWorker.drain_all).result()
        outside_any_event_loop.submit(EventsWorker.drain_all).result()


def _unreachable() -> Exception | None:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck()


def _bypass_proxy() -> None:
    """Behind a proxy, requests to loopback would otherwise be sent there."""
    hosts = [*getproxies().get("no", "").split(","), "127.0.0.1"]
    os.environ["no_proxy"] = ",".join(filter(None, dict.fromkeys(hosts)))

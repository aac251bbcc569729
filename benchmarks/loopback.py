"""Servers on loopback, for the length of a benchmark."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from tenacity import retry, stop_after_delay, wait_fixed


@contextmanager
def oczy_server(home: Path, *flags: str) -> Iterator[str]:
    """Yields its base URL."""
    command = [sys.executable, "-m", "oczy", "serve", "--port", "0", *flags]
    env = os.environ | {"OCZY_HOME": str(home), "OCZY_API_KEY": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            assert server.stdout is not None
            yield re.findall(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@contextmanager
def llama_server(model: Path, *flags: str) -> Iterator[str]:
    """The one on the path. Yields its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--model", str(model), "--host", "127.0.0.1", "--port", str(port), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _await_health(url := f"http://127.0.0.1:{port}/v1")
            yield url
        finally:
            server.terminate()


@retry(stop=stop_after_delay(120), wait=wait_fixed(0.2), reraise=True)
def _await_health(url: str) -> None:
    httpx.get(f"{url}/health", trust_env=False).raise_for_status()

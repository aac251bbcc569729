"""Looking after the servers that a command starts."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

_START_SECONDS = 180
# If this process is killed, its end of the pipe closes, and the server is not left running.
_WATCHDOG = """
import contextlib, os, shutil, signal, sys
sys.stdin.read()
with contextlib.suppress(ProcessLookupError):
    os.kill(int(sys.argv[1]), signal.SIGKILL)
for folder in sys.argv[2:]:
    shutil.rmtree(folder, ignore_errors=True)
"""


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server_process(
    arguments: Sequence[str], settings: dict[str, str], log: Path, *scratch_folders: str, grace: float
) -> Iterator[subprocess.Popen[Any]]:
    """Python with these arguments, until the block ends; then it has `grace` seconds to stop.

    It has a session of its own, or Ctrl-C would end it before the command has told it what became of the run.
    """
    start, python = partial(subprocess.Popen, start_new_session=True), sys.executable
    with log.open("wb") as output:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        server = start([python, *arguments], env=os.environ | settings, **streams)
    command = [python, "-I", "-c", _WATCHDOG, str(server.pid), *scratch_folders]
    with server, start(command, stdin=subprocess.PIPE) as watchdog:
        try:
            yield server
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(grace)
            server.kill()
            watchdog.kill()


def comes_up(server: subprocess.Popen[Any], answers: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while not answers():
        if server.poll() is not None or time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True

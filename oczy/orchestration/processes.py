"""Looking after the servers that a command starts."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

START_SECONDS = 180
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
def watched(pid: int, *scratch_folders: str) -> Iterator[None]:
    command = [sys.executable, "-I", "-c", _WATCHDOG, str(pid), *scratch_folders]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()

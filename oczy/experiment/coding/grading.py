"""Grades an answer by running its code. The limits stop accidents; they are no security sandbox."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from oczy.core.errors import OczyError
from oczy.core.settings import CodeSettings
from oczy.experiment.coding import child
from oczy.experiment.coding.extraction import code_for
from oczy.experiment.coding.tasks import Library, Task

_PATIENCE = 4  # times the limit on processor time, by the clock: a busy machine should fail no answer
_VERDICT_BYTES = 200
_PYTHON = (sys.executable, "-S", "-P", "-B", "-X", "utf8")  # with no installed package, which no key covers


def failure(answer: str, task: Task, modules: Mapping[str, str], limits: CodeSettings) -> str | None:
    """Why the answer fails the task's test, or None if it passes."""
    code = code_for(task.function, answer)
    return f"defines no {task.function}" if code is None else _run(code, task, modules, limits)


def check_tests(library: Library, limits: CodeSettings) -> None:
    """A test that nothing passes, or that everything does, would give a figure that means nothing."""
    for task in library.tasks:
        where = f"the code benchmark's task {task.ask!r:.80}"
        if task.solution and (why := failure(task.solution, task, library.modules, limits)):
            raise OczyError(f"{where}: its solution fails its test: {why}")
        idle = f"def {task.function}(*args, **kwargs): pass"
        for name, code in (("its guess", task.guess), ("a function that does nothing", idle)):
            if code and not failure(code, task, library.modules, limits):
                raise OczyError(f"{where}: {name} passes its test")


def _run(code: str, task: Task, modules: Mapping[str, str], limits: CodeSettings) -> str | None:
    """Only a word that the child writes after the test counts as a pass: no exit status, and no output."""
    passed = secrets.token_hex(16)
    with (
        TemporaryDirectory(prefix="oczy-code-") as folder,
        TemporaryFile("w+") as job,
        TemporaryFile() as output,
        TemporaryFile() as verdict,
    ):
        for name, source in modules.items():
            Path(folder, f"{name}.py").write_text(source, encoding="utf-8")
        given = {"code": code, "function": task.function, "test": task.test, "modules": list(modules)}
        json.dump(given | limits.model_dump() | {"verdict": verdict.fileno(), "passed": passed}, job)
        job.seek(0)
        process = subprocess.Popen(
            [*_PYTHON, child.__file__],
            stdin=job,
            stdout=output,
            stderr=output,
            cwd=folder,
            env={"PYTHONHASHSEED": "0"},  # which the child then drops
            pass_fds=[verdict.fileno()],
            start_new_session=True,
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(limits.seconds * _PATIENCE)
        finally:
            with suppress(ProcessLookupError, PermissionError):  # it has ended, and left nothing behind
                os.killpg(process.pid, signal.SIGKILL)
            status = process.wait()
        verdict.seek(0)
        said = verdict.read(_VERDICT_BYTES).decode(errors="replace")
    if said == passed:
        return None
    if status in (-signal.SIGKILL, -signal.SIGXCPU):
        return "ran out of time"
    # Without what differs from run to run.
    return re.sub(r" at 0x\w+", "", said.replace(folder, ".")) or f"ended early, with status {status}"

"""The tutorial's commands, as they are written, on the default model. Only the port is another."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from servers import oczy_server

from oczy.core.resources import PACKAGE

TUTORIAL = (PACKAGE.parent / "docs/tutorial.md").read_text()
URL = "http://127.0.0.1:8000/v1"
QUESTION = '"What port is the staging database on?"'


def commands(page):
    return re.findall(r"^\$ (.*)", page, re.MULTILINE)


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Each command's output, for every time that it is run."""
    folder, url, outputs = tmp_path_factory.mktemp("tutorial"), URL, {}
    env = {name: value for name, value in os.environ.items() if name not in ("OCZY_HOME", "PREFECT_API_URL")}
    env |= {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}", "no_proxy": "127.0.0.1"}
    with ExitStack() as server:
        for command in commands(TUTORIAL):
            if command.startswith("oczy serve"):
                server.close()
                flags = shlex.split(command)[2:]
                url = server.enter_context(oczy_server(folder / ".oczy", *flags, run=None)).url
                for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", TUTORIAL, re.DOTALL):
                    (folder / name).write_text(code.replace(URL, url))
                continue
            done = subprocess.run(
                command.replace(URL, url), shell=True, cwd=folder, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, command + done.stdout + done.stderr
            print(f"$ {command}\n{done.stdout}")
            outputs.setdefault(command, []).append(done.stdout)
    return outputs


@pytest.mark.slow
def test_x(printed):
    assert printed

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


def test_the_readme_shows_only_commands_of_the_tutorial():
    shown = commands((PACKAGE.parent / "README.md").read_text())
    assert len(shown) >= 3
    assert set(shown) <= set(commands(TUTORIAL))


def outputs_of(printed, start):
    return [each for command, outputs in printed.items() if command.startswith(start) for each in outputs]


@pytest.mark.slow
def test_what_needs_no_chat_model_prints_the_lines_that_are_shown(printed):
    shown = dict(re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", TUTORIAL, re.MULTILINE))
    for command in printed:
        if command.split()[1] in ("sample", "scan", "teach", "lessons"):
            lines = [line.partition("...")[0].strip() for line in shown[command].splitlines()]
            assert any(lines), command
            assert [line for line in lines if line not in printed[command][0]] == []


@pytest.mark.slow
def test_the_notes_answer_what_the_plain_model_cannot(printed):
    assert "6543" not in printed[f"python ask.py vanilla {QUESTION}"][0]
    for command, value in ((QUESTION, "6543"), ('"When are', "Tuesday")):
        answer, _, recalled = outputs_of(printed, f"python ask.py oczy {command}")[0].partition("Recalled:")
        assert value in answer and value in recalled


@pytest.mark.slow
def test_the_check_tells_the_assistant_from_the_plain_model(printed):
    (table,) = outputs_of(printed, "oczy sql")
    accuracy = {name: float(value) for name, value in re.findall(r"(never|reader)\W+([\d.]+)", table)}
    assert accuracy["never"] < 0.2 < 0.6 < accuracy["reader"]


@pytest.mark.slow
def test_the_adapter_answers_with_the_notes_deleted(printed):
    assert "passed its gate" in outputs_of(printed, "oczy consolidate")[0]
    answer, _, recalled = printed[f"python ask.py oczy {QUESTION}"][1].partition("Recalled:")
    assert "6543" in answer and recalled.split()[0] == "None"

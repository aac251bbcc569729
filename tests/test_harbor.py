"""Real Harbor trials in the local environment: against `oczy serve`, and against a scripted endpoint."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import upstreams
from servers import oczy_server
from support import SMALL_MODEL

from oczy.core.resources import PACKAGE

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(shutil.which, ("harbor", "bwrap"))), reason="needs harbor and bwrap"),
]

TASK = PACKAGE.parent / "benchmarks" / "harbor" / "backup"
CORRECTION = "No, we back up tables with our own script: sh stash.sh orders"


def harbor(folder, agent, task=TASK, **options):
    """With what is needed, and a key that no command should see."""
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env |= {"PYTHONPATH": str(PACKAGE.parent), "OCZY_API_KEY": "walrus"}
    flags = ["-p", task, "-a", f"oczy_harbor:{agent}", "-e", "oczy_harbor:LocalEnvironment"]
    flags += [part for name, value in options.items() for part in ("--ak", f"{name}={value}")]
    command = ["harbor", "run", *flags, "-o", folder / "jobs", "--job-name", agent]
    return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=600)


def trial(folder, agent, **options):
    done = harbor(folder, agent, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = (folder / "jobs" / agent).glob("*/result.json")
    assert not list(folder.glob("oczy-harbor-*"))
    return json.loads(path.read_text())


def reward(result):
    assert result["exception_info"] is None, result["exception_info"]
    return result["verifier_result"]["rewards"]["reward"]


@contextmanager
def scripted(*messages):
    """Yields its URL, and the calls that it got. After the last message it is unavailable."""
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    answers = [{"choices": [{"message": each}], "usage": usage} for each in messages]
    with upstreams.scripted() as server:
        scripts = [lambda call, answer=answer: call.send(answer) for answer in answers]
        server.in_turn(*scripts, lambda call: call.send({}, 503))
        yield server.url, server.calls


def fenced(command):
    return {"content": f"I will run:\n```bash\n{command}\n```"}


def called(arguments):
    call = {"id": "x", "type": "function", "function": {"name": "shell", "arguments": arguments}}
    return {"content": None, "tool_calls": [call]}


def outputs(requests):
    return [each["content"] for each in requests[-1].body["messages"] if each["role"] == "tool"]


def test_only_the_agent_with_memory_gets_the_correction_from_a_real_endpoint(tmp_path):
    with oczy_server(tmp_path / "home", "--model", SMALL_MODEL, run=None) as served:
        served.chat("Back up the orders table.", "pg_dump -t orders > orders.sql", CORRECTION, user="me")
        for agent, notes in (("WithMemory", [CORRECTION]), ("WithoutMemory", [])):
            result = trial(tmp_path, agent, url=served.url, user="me", steps=2, max_tokens=40)
            assert reward(result) == 0 or notes
            own = result["agent_result"]
            assert own["metadata"]["notes"] == notes
            assert own["n_input_tokens"] > own["n_output_tokens"] > 0
        assert served.notes("me") == [CORRECTION]  # and nothing that a command printed


def test_commands_act_in_the_environment_and_stay_in_it(tmp_path):
    (tmp_path / "private").write_text("heron")
    commands = (
        f"env; cat {tmp_path / 'private'}; ls /tests /solution; grep -c : /proc/net/dev",
        "test -w /usr/bin",
        "sleep 98765 & sleep 98765",
        "seq 1000000",
        f"ln -s {tmp_path / 'private'} /logs/agent/link; sh stash.sh customers",
    )
    with scripted(*map(fenced, commands), {"content": "Done."}) as (url, requests):
        result = trial(tmp_path, "WithMemory", url=url, command_seconds=3)
    seen, writable, slept, long, done = outputs(requests)
    assert "HOME=/root" in seen and "/solution:\n\n/tests:\n1\n" in seen  # the one network device is its own
    assert "walrus" not in seen and "heron" not in seen
    assert (writable, slept) == ("Exit status 1.", "Failed: Command timed out after 3 seconds")
    assert ["sleep", "98765"] not in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]
    assert len(long) < 2100 and long.endswith("1000000\n\nExit status 0.")
    assert (done, reward(result)) == ("backed up customers\n\nExit status 0.", 1)
    assert not list((tmp_path / "jobs").rglob("link"))
    sent = {(it.body["model"], it.body["user"], it.headers["Authorization"]) for it in requests}
    assert sent == {("oczy", "harbor", "Bearer walrus")}
    assert (result["agent_result"]["n_input_tokens"], result["agent_result"]["n_output_tokens"]) == (60, 18)


def test_tool_calls_and_the_limit_on_steps(tmp_path):
    with scripted(called("{"), called('{"command": "ls tables"}')) as (url, requests):
        result = trial(tmp_path, "WithoutMemory", url=url, tools="true", steps=2)
    assert (reward(result), result["agent_result"]["metadata"]["commands"]) == (0, ["ls tables"])
    assert (requests[0].body["model"], requests[0].body["tools"][0]["function"]["name"]) == (
        "vanilla",
        "shell",
    )
    assert outputs(requests)[0].startswith("Not run")


def test_an_endpoints_error_fails_the_trial_and_keeps_its_usage(tmp_path):
    with scripted(fenced("ls")) as (url, _):
        result = trial(tmp_path, "WithMemory", url=url)
    assert "status 503" in result["exception_info"]["exception_message"]
    assert result["agent_result"]["n_input_tokens"] == 10


def test_a_task_that_needs_an_image_built_is_refused(tmp_path):
    task = shutil.copytree(TASK, tmp_path / "task")
    (task / "environment" / "Dockerfile").write_text("FROM scratch")
    with scripted() as (url, requests):
        done = harbor(tmp_path, "WithMemory", task, url=url)
    assert "builds no image" in " ".join((done.stdout + done.stderr).split()) and not requests

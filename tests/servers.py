"""Real servers on loopback, for the length of a test."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import openai
from support import spawn, start_oczy, wait_for

from oczy.datasets.dataset import open_dataset
from oczy.orchestration import NO_TELEMETRY


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(home, module, *arguments, log, **options):
    """A process, ended with all its children when the block ends."""
    with start_oczy(home, *arguments, python=("-m", module), log=log, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(15)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Server:
    def __init__(self, port):
        self.ui = f"http://127.0.0.1:{port}"
        self.env = NO_TELEMETRY | {"PREFECT_API_URL": f"{self.ui}/api", "no_proxy": "127.0.0.1"}

    def post(self, route, **body):
        def answer():
            response = httpx.post(f"{self.ui}/api/{route}", json=body, trust_env=False, timeout=60)
            return response.status_code != 503 and response  # its database is busy, and clients try again

        return wait_for(answer).raise_for_status().json()

    def of_flow_run(self, things, flow_run):
        return self.post(f"{things}/filter", flow_runs={"id": {"any_": [flow_run]}})

    def ended(self, flow_run):
        def final():
            (found,) = self.of_flow_run("flow_runs", flow_run)
            return found["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and found

        return wait_for(final)

    def task_states(self, flow_run, count):
        """Each task's state by its name, once the server has recorded the end of so many."""

        def recorded():
            tasks = [task for task in self.of_flow_run("task_runs", flow_run) if task["end_time"]]
            return len(tasks) >= count and {task["name"].rpartition("-")[0]: task for task in tasks}

        return wait_for(recorded)

    def cli(self, home, *arguments, **options):
        done = spawn(home, "--no-prompt", *arguments, python=("-m", "prefect"), env=self.env, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@contextmanager
def prefect_server(folder):
    port = free_port()
    server = Server(port)
    env = server.env | {
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    start = ("--no-prompt", "server", "start", "--host", "127.0.0.1", "--port", port)
    with running(folder / "home", "prefect", *start, log=folder / "log", env=env) as process:
        wait_for(lambda: listens(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()
        yield server


class Served:
    def __init__(self, home, process, url):
        self.home, self.process, self.url = home, process, url
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=240)
        self.client = openai.OpenAI(
            base_url=url,
            api_key="none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def chat(self, *said, model="oczy", max_tokens=20, **options):
        """The user and the assistant speak in turn."""
        messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
        return self.client.chat.completions.create(
            model=model, messages=messages, max_tokens=max_tokens, **options
        )

    def answer(self, *said, **options):
        return self.chat(*said, **options).choices[0].message.content

    def notes(self, user):
        return [each["note"] for each in self.http.get("/memory", params={"user": user}).json()["data"]]

    def turns(self, user, dataset="served"):
        with open_dataset(self.home, dataset) as opened:
            return [turn for turn in opened.turns() if json.loads(turn.extra)["user"] == user]


@contextmanager
def oczy_server(home, *flags, run="base", **options):
    flags = ("--run", run, *flags) if run else flags
    log = home.parent / f"serve-{free_port()}.log"
    with running(home, "oczy", "serve", "--port", 0, *flags, log=log, **options) as process:
        found = wait_for(lambda: re.search(r"http://\S+/v1", log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Served(home, process, found[0])
    assert "Traceback" not in log.read_text()

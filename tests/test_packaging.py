"""A wheel, built by way of the source archive, runs and schedules outside the checkout."""

import signal
import socket
import subprocess
import sys
import zipfile

import pytest
from servers import Server, free_port, listens, prefect_server, running
from support import built, spawn, wait_for

from oczy.core.resources import PACKAGE
from oczy.store.runs import list_runs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`prefect server start`, with its scheduler and its UI."""
    with prefect_server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, PACKAGE.parent], check=True
    )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "__pycache__" in name]
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_runs_on_its_own_data_sql_templates_and_flows(site, home, server):
    env = server.env | {"PYTHONPATH": str(site)}
    where = spawn(
        home, "from oczy.core.resources import bundled; print(bundled('flows'))", env=env, python=("-c",)
    )
    assert where.stdout.strip() == str(site / "oczy" / "_flows")
    assert built(spawn(home, "run", "--from", "first", "--force", "--json", env=env)) == ["metrics", "report"]


def test_schedule_starts_a_server_runs_on_time_and_leaves_nothing_running(site, home, tmp_path):
    port, log = free_port(), tmp_path / "log"
    server = Server(port)
    (tmp_path / "night.toml").write_text('split = "test"')
    flags = ("--port", port, "--cron", "* * * * *", "--from", "first", "--config", "night.toml")
    env = {"PYTHONPATH": str(site), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with running(home, "oczy", "schedule", *flags, log=log, env=env) as process:
        wait_for(
            lambda: "Finished in state" in log.read_text().partition("Recorded as run")[2] or process.poll()
        )
        assert process.poll() is None, log.read_text()
        (deployment,) = server.post("deployments/filter")
        assert deployment["entrypoint"] == f"{site}/oczy/_flows/nightly.py:nightly"
        assert deployment["concurrency_options"]["collision_strategy"] == "CANCEL_NEW"
        assert f"{server.ui}/deployments/deployment/{deployment['id']}" in log.read_text()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not listens(port)
    assert "Traceback" not in log.read_text()
    night = list_runs(home)[1]
    assert (night.name, night.status, night.scheduled) == ("nightly", "completed", True)
    assert [record.stage for record in night.stages if record.status == "built"] == ["metrics", "report"]


def test_schedule_uses_a_configured_server_and_resumes_the_schedule_that_it_paused(home, server, tmp_path):
    def deployment():
        (found,) = server.post("deployments/filter", deployments={"name": {"any_": ["served-each-day"]}})
        return found

    flags = ("--from", "first", "--name", "each day", "--timezone", "Asia/Tokyo", "--now")
    env = server.env | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    for count in (2, 3):
        with running(home, "oczy", "schedule", *flags, log=tmp_path / "log", env=env) as process:
            wait_for(
                lambda: "Finished in state" in (tmp_path / "log").read_text().partition("Recorded as")[2]
            )
            assert [run.status for run in list_runs(home)] == ["completed"] * count
            (schedule,) = deployment()["schedules"]
            assert (deployment()["paused"], schedule["active"]) == (False, True)
            assert schedule["schedule"]["timezone"] == "Asia/Tokyo"
            process.terminate()
            process.wait(60)
        assert deployment()["paused"]
    assert not (home / "prefect").exists()


def test_schedule_names_a_port_that_is_taken(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = spawn(home, "schedule", "--from", "first", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "Address already in use. Choose another" in done.stderr

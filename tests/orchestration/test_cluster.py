"""Model calls on Dask, with real schedulers, worker processes and the real small model."""

import os
import re
import signal
import socket
from contextlib import ExitStack, contextmanager

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal
from servers import free_port, listens, running
from support import SMALL_MODEL, finish, model_calls, spawn, start_oczy, statuses, wait_for

from oczy.core.errors import OczyError
from oczy.core.settings import ModelSettings
from oczy.model.llamacpp import worker
from oczy.model.llamacpp.batching import Task, Tokens
from oczy.store.runs import find_run
from oczy.store.schemas import EXCHANGES, STRIPPED_REPLIES, TRACES

pytestmark = pytest.mark.slow

F32 = ("strip", "--model", SMALL_MODEL, "--limit=6", "--set=model.weights=f32", "--set=model.batch=4")


def table(home, stored):
    return pl.read_parquet(
        find_run(home, "run").folder(home, "rollout" if stored is TRACES else "strip") / stored.file
    )


@pytest.fixture(scope="module")
def alone(tmp_path_factory, server):
    home = tmp_path_factory.mktemp("alone") / "home"
    done = spawn(home, "run", *F32, "--name", "run", "--json", env=server.env)
    assert done.returncode == 0, done.stderr
    return home, model_calls(done)


def assert_same_as(alone, home, done):
    assert done.returncode == 0, done.stderr
    assert model_calls(done) == alone[1]
    # Text is compared exactly. The thread count may move a float's last digits.
    for stored in (TRACES, STRIPPED_REPLIES, EXCHANGES):
        assert_frame_equal(table(home, stored), table(alone[0], stored), rel_tol=1e-3, abs_tol=1e-2)


@contextmanager
def scheduler(folder):
    port = free_port()
    arguments = ("--host=127.0.0.1", f"--port={port}", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
    with running(folder / "home", "distributed.cli.dask_scheduler", *arguments, log=folder / "scheduler.log"):
        wait_for(lambda: listens(port))
        yield f"tcp://127.0.0.1:{port}"


def test_a_worker_is_killed_and_the_answers_equal_a_single_process(alone, server, tmp_path):
    home, logs = tmp_path / "home", [tmp_path / f"worker{number}.log" for number in range(2)]
    flags = ("--nthreads", "1", "--no-nanny", "--host", "127.0.0.1", "--no-dashboard")
    flags += ("--dashboard-address", "127.0.0.1:0", "--memory-limit", "0")
    env = {"OCZY_CACHE": str(tmp_path / "no model here"), "no_proxy": "127.0.0.1"}
    with scheduler(tmp_path) as address, ExitStack() as stack:
        workers = [
            stack.enter_context(
                running(home, "distributed.cli.dask_worker", address, *flags, log=log, env=env)
            )
            for log in logs
        ]
        wait_for(lambda: all("Registered to" in log.read_text() for log in logs))
        arguments = ("run", *F32, "--name", "run", "--json", "--set", f"dask.address={address}")
        with start_oczy(home, *arguments, env=server.env) as run:
            # It says this as it begins its first chunk, so that chunk is lost with it.
            wait_for(lambda: "Loaded the model" in logs[0].read_text() or run.poll() is not None)
            os.kill(workers[0].pid, signal.SIGKILL)
            assert [record.stage for record in find_run(home, "run").stages] == ["curriculum"]
            done = finish(run)
    assert_same_as(alone, home, done)
    assert [log.read_text().count("Loaded the model") for log in logs] == [1, 1]
    assert logs[1].read_text().count("Finished in state Completed") > 10
    assert "a copy of the model" in spawn(home, "gc").stdout
    assert not list(home.glob("models/*"))


def test_a_local_cluster_on_the_temporary_server_gives_the_same(alone, tmp_path):
    done = spawn(tmp_path / "home", "run", *F32, "--name", "run", "--json", "--set", "dask.workers=2")
    assert_same_as(alone, tmp_path / "home", done)
    loads = re.findall(r"Loaded the model .* \(process (\d+)\)", done.stderr)
    assert len(loads) == len(set(loads)) == 2
    assert not re.search("Traceback|Error|Warning|INFO", done.stderr)


def test_ctrl_c_ends_a_local_cluster_quietly_and_it_listens_on_loopback_only(server, tmp_path):
    log, flags = tmp_path / "log", ("--model", SMALL_MODEL, "--set", "dask.workers=2")
    with running(tmp_path / "home", "oczy", "run", "rollout", *flags, log=log, env=server.env) as run:
        wait_for(lambda: "Loaded the model" in log.read_text() or run.poll() is not None)
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(60) == 130
        assert psutil.wait_procs(family[1:], timeout=30)[1] == []
    assert "Traceback" not in log.read_text()


def test_a_cluster_without_scheduler_or_workers_is_named_and_is_not_needed_for_cached_calls(
    home, server, tmp_path
):
    def run(address, *extra):
        flags = ("--from", "first", "--set", f"dask.address={address}", "--set", "dask.patience=1", "--json")
        return spawn(home, "run", *extra, *flags, env=server.env)

    with socket.socket() as deaf, scheduler(tmp_path) as empty:
        deaf.bind(("127.0.0.1", 0))
        nowhere = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        for address, cause in (
            (nowhere, "Timed out trying to connect"),
            (empty, "no worker came within 1 s"),
        ):
            done = run(address, "strip", "--force")
            assert done.returncode == 2
            assert done.stderr.splitlines()[-1].startswith(f"oczy: dask.address {address}: {cause}")
        assert statuses(run(nowhere, "critic", "--force"))["critic"] == "built"


def test_without_the_extra_the_setting_says_how_to_get_it(home, server):
    script = "import sys; sys.modules['prefect_dask'] = sys.modules['distributed'] = None\n"
    script += "import oczy.cli; oczy.cli.main()"
    flags = ("run", "strip", "--from", "first", "--force")
    done = spawn(home, *flags, "--set", "dask.workers=2", python=("-c", script), env=server.env)
    assert (done.returncode, "pip install 'oczy[dask]'" in done.stderr) == (2, True)
    assert spawn(home, *flags, python=("-c", script), env=server.env).returncode == 0


def test_a_worker_with_another_model_or_none_computes_nothing(small_model, tmp_path):
    chunk, task = [Tokens((1, 2, 3), 0, 0)], Task((1,), "mean", 0)
    for path, cause in (
        (small_model, "has another model file"),
        (tmp_path / "x.gguf", "cannot see this file"),
    ):
        with pytest.raises(OczyError, match=cause):
            worker.compute(
                worker.ModelSpec(path, "another identity", ModelSettings()), chunk, task, sharing_host=1
            )

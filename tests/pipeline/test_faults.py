"""Kills, races, damage and a full disk, on the real small model. Each ends in an unbroken run's results."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest
from support import (
    FAULTY,
    built,
    contents,
    finish,
    model_calls,
    oczy,
    query,
    spawn,
    start_oczy,
    statuses,
    wait_for,
)

from oczy.pipeline.graph import CURRICULUM
from oczy.store.runs import find_run, list_runs

NAMES = [stage.name for stage in CURRICULUM]


def calls_of(real_run):
    return sum(record.model_calls for record in find_run(real_run.home, "first").stages)


def cached_calls(path):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute("select count(*) from calls").fetchone()[0]
    return 0


@contextmanager
def paused_in(stage, home, server, *arguments):
    """A run that stands at the start of this stage's build until the block ends; then it has `.done`."""
    process = start_oczy(home, stage, "pause", "run", *arguments, "--json", python=FAULTY, env=server.env)
    try:
        wait_for(lambda: (home.parent / "paused").exists() or process.poll() is not None)
        yield process
    finally:
        (home.parent / "paused").unlink(missing_ok=True)
        process.done = finish(process)


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
@pytest.mark.slow
def test_a_run_stopped_in_every_stage_in_turn_resumes_and_repeats_one_chunk_at_most(
    real_run, server, tmp_path, stop
):
    home, arguments = tmp_path / "home", ("run", *real_run.flags, "--name", "mine", "--json")
    log = tmp_path / "chunks.log"
    log.touch()
    for index, stage in enumerate(CURRICULUM):
        before = cached_calls(home / "calls.sqlite")
        log.write_text("")
        done = spawn(home, stage.name, stop, *arguments, python=FAULTY, env=server.env)
        assert done.returncode == (130 if stop == "SIGINT" else -signal.SIGKILL), done.stderr
        assert not re.search("Traceback|Error", done.stderr)
        assert not list(home.glob(f"artifacts/{stage.name}/*/*"))
        run = list_runs(home)[-1]
        assert (run.status, run.error) == (
            ("failed", "interrupted") if stop == "SIGINT" else ("killed", None)
        )
        assert [record.stage for record in run.stages] == NAMES[:index]
        chunks = [int(size) for size in log.read_text().split()]
        assert cached_calls(home / "calls.sqlite") - before in (sum(chunks), sum(chunks[:-1]))
    assert built(oczy(home, *arguments, env=server.env)) == ["report"]
    assert cached_calls(home / "calls.sqlite") == calls_of(real_run)
    assert contents(home, "mine") == contents(real_run.home, "first")
    assert not list(home.glob("tmp/*"))


@pytest.mark.slow
def test_a_killed_forced_rebuild_resumes_too(real_run, home, server):
    arguments = ("run", "rollout", "--from", "first", "--force", "--json")
    spawn(home, "rollout", "SIGKILL", *arguments, python=FAULTY, env=server.env)
    kept = cached_calls(shutil.copy(next(home.glob("tmp/*.sqlite")), home.parent / "kept.sqlite"))
    rebuilt = json.loads(oczy(home, *arguments, env=server.env).stdout)["stages"][1]
    assert kept > 0
    assert rebuilt["model_calls"] == find_run(real_run.home, "first").record("rollout").model_calls - kept
    assert rebuilt["identical"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_run_leaves_no_temporary_server(real_run, tmp_path, stop):
    home = tmp_path / "home"
    with start_oczy(home, "run", *real_run.flags) as process:
        wait_for(lambda: process.poll() is not None or cached_calls(home / "calls.sqlite"))
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)  # Ctrl-C reaches the whole group
        _, errors = process.communicate(timeout=45)  # a server left running would hold these pipes open
    assert process.returncode != 0
    assert not re.search("Traceback|Error", errors)


@pytest.mark.slow
def test_two_racing_runs_build_each_artifact_once(real_run, server, tmp_path):
    home = tmp_path / "home"
    racers = [
        start_oczy(home, "run", *real_run.flags, "--name", name, "--json", env=server.env) for name in "ab"
    ]
    first, second = map(finish, racers)
    assert sorted(built(first) + built(second)) == sorted(NAMES)
    assert "Waiting for another run" in first.stderr + second.stderr
    assert model_calls(first) + model_calls(second) == calls_of(real_run)
    assert contents(home, "a") == contents(home, "b") == contents(real_run.home, "first")
    assert len(list(home.glob("artifacts/*/*/*"))) == len(NAMES)


@pytest.mark.slow
def test_damage_is_reported_never_read_and_mended_without_the_model(real_run, home, server):
    run = find_run(home, "first")
    shutil.rmtree(run.folder(home, "strip").parent)
    os.truncate(run.folder(home, "replay") / "replay_turns.parquet", 1000)
    (run.folder(home, "critic") / "manifest.json").write_text("")
    with (run.folder(home, "rollout") / "traces.parquet").open("r+b") as file:  # still reads as Parquet
        file.seek(50_000)
        file.write(b"\x00\x01\x02\x03")
    checked = oczy(home, "verify")
    assert checked.returncode == 1
    assert checked.stdout.count(f"needed by first; `oczy run --from {run.id}` builds it again") == 4
    done = oczy(home, "sql", "select damaged, (select count(*) from traces) from runs", "--format", "csv")
    assert done.stdout.splitlines()[1] == '"rollout, strip, critic, replay",0'
    assert done.stderr.count("its rows are left out") == 4
    assert oczy(home, "diff", "first", "first").returncode == 2

    mended = oczy(home, "run", "--from", run.id, "--json", env=server.env)
    assert built(mended) == ["rollout", "strip", "critic", "replay"]
    assert model_calls(mended) == 0
    assert contents(home, run.id) == contents(real_run.home, "first")
    assert oczy(home, "verify").returncode == 0


@pytest.mark.slow
def test_an_input_that_is_damaged_during_the_run_is_built_again_before_it_is_read(real_run, home, server):
    shutil.rmtree(home / "artifacts" / "metrics")
    shutil.rmtree(home / "artifacts" / "replay")
    with paused_in("replay", home, server, "--from", "first", "--name", "mine") as run:
        os.truncate(find_run(home, "first").folder(home, "rollout") / "traces.parquet", 1000)
    assert built(run.done) == ["rollout", "replay", "metrics"]
    assert contents(home, "mine") == contents(real_run.home, "first")


@pytest.mark.slow
def test_gc_during_a_run_spares_what_it_has_found_and_what_it_is_building(real_run, home, server):
    next(home.glob("runs/*")).unlink()  # now no record needs anything
    shutil.rmtree(home / "artifacts" / "critic")
    with paused_in("critic", home, server, *real_run.flags, "--name", "mine") as run:
        assert query(home, "select status from runs").rows == [("running",)]
        assert "still running" in oczy(home, "invalidate", "mine", "--why", "early").stderr
        removed = oczy(home, "gc", "--keep-last", "0").stdout
    assert re.findall(r"(?:artifacts|tmp)/([a-z]+)", removed) == ["metrics", "replay", "report"]
    assert built(run.done) == NAMES[3:]
    assert contents(home, "mine") == contents(real_run.home, "first")


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
def test_a_full_disk_gets_one_message_and_loses_nothing_finished(real_run, server, small_disk, tmp_path):
    home, ballast = small_disk / "home", small_disk / "ballast"
    env = server.env | {"PREFECT_HOME": str(tmp_path / "prefect")}
    arguments = ("run", *real_run.flags, "--name", "mine", "--json")
    places = []
    for room_kb in (0, 150, 220, 250):  # the record, the call cache twice over, then an artifact
        ballast.unlink(missing_ok=True)
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - room_kb * 1024))
        done = oczy(home, *arguments, env=env, cwd=tmp_path)
        assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
        message = done.stderr.splitlines()[-1]
        assert re.search("No space left on device|disk is full", message)
        places.append(re.match(f"oczy: {home}/([a-z]+)", message)[1])
        assert oczy(home, "verify", cwd=tmp_path).returncode == oczy(home, "gc", cwd=tmp_path).returncode == 0
    assert {"runs", "calls", "tmp"} <= set(places)
    ballast.unlink()
    kept = cached_calls(home / "calls.sqlite")
    done = oczy(home, *arguments, env=env, cwd=tmp_path)
    assert statuses(done)["curriculum"] == "cached"
    assert 0 < model_calls(done) == calls_of(real_run) - kept < calls_of(real_run)
    assert contents(home, "mine") == contents(real_run.home, "first")


@pytest.mark.parametrize("pattern", ["runs/*.json", "artifacts/critic/*/*/manifest.json"])
def test_every_command_refuses_a_newer_format_and_changes_nothing(home, real_run, pattern):
    def files():
        return {
            path: path.read_bytes() for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"
        }

    path = next(home.glob(pattern))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    before = files()
    commands = [
        ("run", *real_run.flags),
        ("status",),
        ("sql", "select 1"),
        ("diff", "first", "first"),
        ("verify",),
    ]
    commands += [("runs",), ("gc",), ("report",), ("invalidate", "first", "--why", "x")] * ("runs" in pattern)
    for command in commands:
        done = oczy(home, *command)
        assert (done.returncode, done.stdout) == (2, ""), command
        assert re.fullmatch(
            f"oczy: {re.escape(str(path))}: format 99 is newer .*; upgrade oczy\n", done.stderr
        )
    assert files() == before

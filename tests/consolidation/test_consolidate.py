"""`oczy consolidate`, its adapter at the endpoint, and the benchmark, on the real small model."""

import json
import shutil
import signal
from pathlib import Path
from unittest.mock import patch

import pytest
from fake_encoders import faking_the_encoders
from servers import oczy_server, running
from support import FIXTURES, SMALL_MODEL, built, contents, finish, oczy, query, start_oczy, wait_for

from oczy.agent.matcher.matching import Matcher
from oczy.agent.memories import _file, stored_notes
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.notes import Origin
from oczy.core import extras
from oczy.core.settings import AgentSettings
from oczy.pipeline import sources
from oczy.pipeline.adapters import find_good_runs, follow_erasure, good_runs, open_adapter
from oczy.pipeline.configure import Request
from oczy.pipeline.pages import write_report
from oczy.pipeline.runner import Pipeline
from oczy.report.benches import LAYOUTS
from oczy.store.garbage import expired
from oczy.store.runs import find_run, list_runs
from oczy.store.verify import verify

DOOR, CODE = "Which door do couriers use at our warehouse?", "What is the code word for Project Beta?"
NOTES = [("correction", DOOR, "They use the Juniper door."), ("correction", CODE, "The code word is walrus.")]
SMALL = (
    "examples.anchors=12",
    "gate.questions=4",
    "gate.harm=0.5",
    "adapter.epochs=10",
    "gate.answer_tokens=24",
)
FLAGS = ("--model", SMALL_MODEL, *(each for it in SMALL for each in ("--set", it)))


def remember(home, *notes, user="ada"):
    memory = Memory(AgentSettings(), Matcher(), file=_file(home, "served", user))
    for note in notes:
        memory.write(*note)


def consolidate(home, *flags, **options):
    return oczy(home, "consolidate", "--user", "ada", *FLAGS, *flags, **options)


def holds(home, word):
    files = (it for it in home.rglob("*") if it.is_file() and it.relative_to(home).parts[0] != "datasets")
    views = ("adapter_examples", "adapter_notes", "bench_turns")
    rows = [query(home, f"from {view}").rows for view in views]
    return word in repr(rows) or any(word.encode() in each.read_bytes() for each in files)


@pytest.fixture(scope="module")
def first(once, server, small_model):
    def build(folder):
        remember(home := folder / "home", *NOTES)
        done = consolidate(home, "--name", "first", env=server.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return home, done.stdout

    return once("consolidated", build)


@pytest.fixture
def home(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "moved [it's] home")


@pytest.fixture
def stored(tmp_path):
    """A consolidation of `NOTES` with an adapter of rank 2."""
    return shutil.copytree(FIXTURES / "adapter-1", tmp_path / "stored")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--user", "bo"], "the memory of 'bo' in 'served' has no notes"),
        (["--shared"], "the shared memory in 'served' has no notes"),
        (["--user", "null"], "the memory of 'null' in 'served' has no notes"),
        (["--user", "ada", "--dataset", "../served"], "../served"),
        ([], "give either --user USER or --shared"),
        (["--user", "ada", "--model", "some/repo:model.gguf"], "cannot be trained on a GGUF file"),
        (
            ["--user", "ada", "--set=upstream.url=http://127.0.0.1:1/v1", "--set=upstream.model=theirs"],
            "cannot train an upstream model",
        ),
        (["--user", "ada", "--set", "examples.most_notes=1"], "has 2 notes, and examples.most_notes is 1"),
        (["--user", "ada", "--set", "adapter.device=cuda:99"], "finds no device cuda:99"),
        (["--user", "ada", "--max-hours", "0"], "a number above 0"),
    ],
)
def test_what_cannot_be_consolidated_gets_one_error_before_any_work(tmp_path, flags, message):
    with faking_the_encoders():
        remember(home := tmp_path / "home", *NOTES)
    done = oczy(home, "consolidate", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert list_runs(home) == []


def test_without_the_extra_it_says_what_to_install(stored):
    with patch.object(extras, "find_spec", lambda name: None):
        assert "pip install 'oczy[weights]'" in consolidate(stored).stderr


def test_a_stored_adapter_opens_with_its_notes_and_its_report(stored):
    assert verify(stored).damage == []
    (run,) = find_good_runs(stored, "first", list_runs(stored))
    adapter = open_adapter(stored, run)
    assert adapter.trained.keys == {each.key for each in stored_notes(stored, "served", "ada")}
    assert (adapter.owner, adapter.file.read_bytes()[:4]) == ("ada", b"GGUF")
    assert query(stored, "select passed from adapter_gates").rows == [(True,)]
    assert oczy(stored, "report", "first").returncode == 0
    page = (stored / "reports" / f"{run.id}.html").read_text()
    assert "passed its gate" in page
    assert "Juniper" in page.partition("Notes that took")[2]


def test_erasing_a_note_names_the_adapter_once_and_leaves_its_words_in_the_weights_alone(stored):
    assert oczy(stored, "report", "first").returncode == 0
    assert (follow_erasure(stored), holds(stored, "Juniper")) == ([], True)
    for note, word, left in ((1, "Juniper", [(None,), (NOTES[1][2],)]), (2, "walrus", [(None,), (None,)])):
        _file(stored, "served", "ada").erase([note])
        assert follow_erasure(stored, ("served", "bo")) == []
        assert [run.name for run in follow_erasure(stored, ("served", "ada"))] == ["first"]
        assert follow_erasure(stored) == []
        assert not holds(stored, word)
        assert query(stored, "select note from adapter_notes order by note_id").rows == left
        assert verify(stored).damage == []
    assert open_adapter(stored, find_run(stored, "first")).file.exists()
    assert "erased" in Path(oczy(stored, "report", "first").stdout.strip()).read_text()


def test_a_bad_night_or_another_users_expires_no_good_adapter(stored):
    def night(id, user, status):
        settings = run.settings | {"adapter": {"memory": "served", "user": user}}
        return run.model_copy(update={"id": id, "settings": settings, "status": status, "scheduled": True})

    (run,) = list_runs(stored)
    runs = [night("old", "ada", "completed"), night("good", "ada", "completed")]
    runs += [night("bad", "ada", "failed"), night("other", "bo", "completed")]
    assert [each.id for each in expired(runs, 1)] == ["old"]
    assert [each.id for each in find_good_runs(stored, "first", runs)] == ["good", "other"]


@pytest.mark.slow
def test_it_lists_the_notes_keeps_them_and_builds_nothing_twice(first, home, server):
    assert "Took: 2 notes" in first[1]
    assert "oczy serve --adapter first" in first[1]
    assert [each.text for each in stored_notes(home, "served", "ada")] == [text for *_, text in NOTES]
    assert (home / "calls.sqlite").stat().st_size < 20_000  # it holds no call
    assert not list((home / "tmp").iterdir())
    again = consolidate(home, "--json", env=server.env)
    assert built(again) == []
    assert Path(json.loads(again.stdout)["gguf"]).is_file()
    plan = json.loads(consolidate(home, "--set", "adapter.rank=8", "--dry-run", "--json").stdout)["stages"]
    assert [each["status"] for each in plan] == ["cached", *["stale"] * 4]
    remember(home, ("correction", DOOR, "That has changed. They use the Cobalt door now."))
    assert "the notes changed" in oczy(home, "status", "first").stdout


@pytest.mark.slow
def test_the_weights_answer_their_own_user_with_every_note_deleted_until_a_newer_note_comes(home):
    run = find_run(home, "first")
    with oczy_server(home, "--adapter", "first", run=None) as served:
        erased = served.http.delete("/memory", params={"user": "ada"}).json()
        assert erased["adapters"] == [{"run_id": run.id, "name": "first"}]
        assert not holds(home, "Juniper")
        own = served.chat("What door should a courier use at our warehouse?", user="ada")
        assert "Juniper" in own.choices[0].message.content
        assert (own.oczy["adapter"], own.oczy["note"]) == (run.id, None)
        plain = served.answer(DOOR, model="vanilla", user="ada")
        assert "Juniper" not in plain
        other = served.chat(DOOR, user="bo")
        assert (other.choices[0].message.content, other.oczy["adapter"]) == (plain, None)

        served.http.post(
            "/memory", json={"user": "ada", "request": DOOR, "note": "They use the Cobalt door."}
        )
        assert "Cobalt" in served.answer(DOOR, user="ada")
        assert "walrus" in served.answer(CODE, user="ada")
        assert oczy(home, "invalidate", "first", "--why", "a secret").returncode == 0
        assert "walrus" not in served.answer(CODE, user="ada")


@pytest.mark.slow
def test_a_failed_gate_is_kept_and_not_served_and_a_night_leaves_the_last_good_adapter(home, server):
    def night(given):
        call = (
            f"from oczy.orchestration.launch import bundled_flow; print(bundled_flow('nightly')(**{given}))"
        )
        done = finish(start_oczy(home, python=("-c", call), env=server.env))
        assert done.returncode == 0, done.stderr
        return done.stdout

    harmful = ("adapter.learning_rate=0.3", "adapter.kl_weight=0", "gate.harm=0.1")
    failed = consolidate(home, "--name", "bad", *(f"--set={it}" for it in harmful), env=server.env)
    assert (failed.returncode, "failed its gate: it does more harm" in failed.stdout) == (1, True)
    assert find_run(home, "bad").status == "failed"
    assert (find_run(home, "bad").folder(home, "adapter") / "adapter.gguf").exists()
    assert "has no adapter to serve (failed" in oczy(home, "serve", "--port", "0", "--adapter", "bad").stderr

    given = {"from_run": "first", "consolidate": True, "users": ["ada"], "shared": True}
    assert "the shared memory in 'served' has no notes" in night(given)
    good = find_run(home, "nightly-adapter")
    with oczy_server(home, "--adapter", "nightly-adapter", run=None) as served:
        assert "'passed': False" in night(given | {"overrides": list(harmful)})
        assert served.chat(CODE, user="ada").oczy["adapter"] == good.id
        served.http.delete("/memory/2", params={"user": "ada"})
        night(given)
        assert (
            served.chat(DOOR, user="ada").oczy["adapter"] == find_run(home, "nightly-adapter").id != good.id
        )
        assert "walrus" not in served.answer(CODE, user="ada")


@pytest.mark.slow
def test_a_note_that_is_erased_during_a_run_is_reported_and_leaves_no_words(home, capsys):
    pipeline = Pipeline(Request(from_run="first", name="late"), home).check_inputs()
    _file(home, "served", "ada").erase([1])
    pipeline.run_here()
    assert "A note was erased while this ran" in capsys.readouterr().err
    assert not holds(home, "Juniper")


@pytest.mark.slow
def test_a_schedule_consolidates_and_needs_to_know_whose_notes(home, server, tmp_path):
    assert "goes with --user USER or --shared" in oczy(home, "schedule", "--consolidate").stderr
    flags = ("schedule", "--consolidate", "--user", "ada", "--from", "first", "--now", "--name", "late")
    env = server.env | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with running(home, "oczy", *flags, log=tmp_path / "log", env=env):
        (run,) = wait_for(lambda: good_runs("late-adapter", list_runs(home)))
    assert (run.scheduled, run.consolidates, len(list_runs(home))) == (True, ("served", "ada"), 2)
    assert "Adapters: late-adapter" in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_an_adapter_is_refused_for_another_model_or_an_upstream(home):
    serve = ("serve", "--port", "0", "--adapter", "first")
    assert "another model file" in oczy(home, *serve, "--set", "model.weights=f32").stderr
    upstream = ("--upstream", "http://127.0.0.1:1/v1", "--upstream-model", "theirs")
    assert "leave out --upstream" in oczy(home, *serve, *upstream).stderr


@pytest.mark.slow
def test_forgetting_a_conversation_names_the_adapter(stored):
    with oczy_server(stored, "--model", SMALL_MODEL, run=None) as served:
        said = served.chat("Hello", user="ada").oczy["conversation_id"]
    file = _file(stored, "served", "ada")
    rows, _ = file.read()
    file.erase([1])
    rows[0][0].origin = Origin("served", said)
    file.add(rows[:1])
    assert "trained on them: first" in oczy(stored, "forget", "served", "--conversation", said).stdout
    assert not holds(stored, "Juniper")


@pytest.mark.slow
def test_a_deadline_and_a_kill_lose_no_work_and_change_no_result(first, server, tmp_path):
    remember(home := tmp_path / "home", *NOTES)
    stopped = consolidate(home, "--max-hours", "1e-9", "--json", env=server.env)
    assert (stopped.returncode, json.loads(stopped.stdout)["passed"]) == (0, None)
    assert "the same command goes on" in stopped.stderr
    assert oczy(home, "run", "examples", "--from", list_runs(home)[0].id, env=server.env).returncode == 0
    assert "after training step 1 of" in consolidate(home, "--max-hours", "1e-9", env=server.env).stderr
    log = tmp_path / "log"
    with start_oczy(home, "consolidate", "--user", "ada", *FLAGS, env=server.env, log=log) as process:
        wait_for(lambda: "Going on from training step 1" in log.read_text())
        process.send_signal(signal.SIGKILL)
    last = consolidate(home, "--name", "last", env=server.env)
    assert "Going on from training step" in last.stderr
    assert contents(home, "last") == contents(first[0], "first")


@pytest.mark.slow
def test_the_benchmark_asks_every_assistant_and_the_adapter_gets_no_note(server, tmp_path):
    home, data = tmp_path / "home", Path(sources.bundled("data") / "bench" / "facts.jsonl")
    flags = ("--data", data, "--limit", "2", "--set", "bench.answer_tokens=24", "--set", "bench.nights=3")
    done = oczy(home, "bench", "weights", *FLAGS, *flags, env=server.env)
    assert done.returncode == 0, done.stderr
    found = {
        row[:3]: row[3] for row in query(home, "select metric, subject, condition, value from metrics").rows
    }
    assert (
        found["weights_accuracy", "adapter", "same_question"]
        > found["weights_accuracy", "plain", "same_question"]
    )
    assert ("weights_gap_vs_fine_tuned", "adapter", "first_night") in found
    assert {metric for metric, _, _ in found} == set(LAYOUTS["weights"].metrics)
    page = write_report(home, None).read_text()
    shown = ("weights_accuracy", "weights_gap", "weights_gap_vs_fine_tuned", "costs")
    assert all(f'<figure id="{name}">' in page for name in shown)
    tokens, held = (
        {it: found[metric, it, "paraphrase"] for it in ("plain", "notes", "adapter", "both")}
        for metric in ("weights_prompt_tokens", "weights_bytes")
    )
    assert tokens["plain"] == tokens["adapter"] < tokens["notes"] == tokens["both"]
    assert held["plain"] == 0 < held["both"] == held["notes"] + held["adapter"]
    told = "select distinct subject from bench_turns where expected in prompt and category = 'paraphrase'"
    assert sorted(query(home, told).rows) == [("both",), ("notes",)]

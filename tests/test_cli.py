"""The command line, as a user meets it, on the real small model."""

import json
import os
import re
import signal
import socket
import sqlite3
import time
from contextlib import closing, suppress

import polars as pl
import pytest
from support import SMALL_MODEL, episode, oczy, start_oczy, statuses, write_curriculum

from oczy.agent.modulators import MODULATORS
from oczy.results.views import query
from oczy.store.artifacts import open_artifact
from oczy.store.runs import find_run


def rows(home, sql, run=None):
    return query(home, sql, run).rows


def test_a_first_run_prints_verdicts_and_where_the_traces_are(real_run):
    printed = real_run.done.stdout
    assert re.search("Predictive claim.*(success|kill|inconclusive)", printed)
    assert "marker_free_uptake_gap" in printed
    assert "uptake_gap_vs_text" in printed
    traces = pl.read_parquet(printed.rpartition("Traces: ")[2].strip())
    assert traces.schema["hidden"] == traces.schema["reply_hidden"] == pl.Array(pl.Float32, 576)
    assert set(traces["outcome"]) == {"accepted", "corrected"}


def test_the_temporary_server_leaves_no_traceback_and_sends_nothing(real_run):
    assert not re.search("Traceback|Error|Warning", real_run.done.stderr)
    assert re.search(r"replay: 100%.*left.*turns/s", real_run.done.stderr)
    assert not real_run.phoned_home


def test_the_real_model_learns_from_corrections(real_run):
    found = dict(
        rows(
            real_run.home,
            "select subject, value from metrics where metric = 'accuracy' and condition = 'marked'",
        )
    )
    assert set(found) == set(MODULATORS)
    assert found["oracle"] > found["never"] + 0.4
    assert found["oracle"] > found["always"]


def test_all_arms_get_one_answer_for_one_prompt(real_run):
    sql = "select count(distinct answer), count(*) from replay_turns group by prompt"
    answers, turns = zip(*rows(real_run.home, sql), strict=True)
    assert max(answers) == 1
    assert max(turns) >= 16


def test_a_second_run_builds_nothing_and_imports_nothing_heavy(real_run, home):
    done = oczy(home, "run", *real_run.flags, python=("-X", "importtime", "-m", "oczy"))
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"prefect", "torch", "llama_cpp", "sklearn", "huggingface_hub"}
    assert done.stdout.count("cached") == 6
    assert "Predictive claim" in done.stdout


def test_a_new_critic_reuses_rollout_and_strip_and_prints_its_aucs(home):
    done = oczy(
        home, "run", "critic", "--from", "first", "--set", "critic.hidden_units=4", "--name", "narrow"
    )
    assert re.findall(r"(\w+) +(built|cached)", done.stdout) == [
        ("curriculum", "cached"),
        ("rollout", "cached"),
        ("strip", "cached"),
        ("critic", "built"),
    ]
    assert re.search(r"hidden +[01]\.\d\d \[", done.stdout)
    assert rows(home, "select run, count(*) > 0 from predictions group by all order by all") == [
        ("first", True),
        ("narrow", True),
    ]
    assert rows(home, "select count(*) from replay_turns", "narrow") == [(0,)]


def test_force_goes_past_the_call_cache(home):
    done = oczy(home, "run", "rollout", "--from", "first", "--force", "--json")
    assert statuses(done) == {"curriculum": "cached", "rollout": "built"}
    assert json.loads(done.stdout)["stages"][1]["model_calls"] > 0
    assert len(list(home.glob("artifacts/rollout/*/*"))) == 1  # it came out the same


def test_reusing_a_name_keeps_the_earlier_run(home):
    assert oczy(home, "run", "rollout", "--from", "first", "--name", "first").returncode == 0
    earlier, later = rows(home, "select run, run_id, name from runs order by created_at")
    assert (earlier[0], earlier[2], later[0]) == (earlier[1], "first", "first")
    assert rows(home, "select count(*) from verdicts", "first") == [(0,)]
    assert rows(home, "select count(*) > 0 from verdicts", earlier[1]) == [(True,)]


def test_sql_prints_json_csv_and_tables(home):
    sql = "select run, 1 as n, '=1+1' as text, '[b]x' || chr(27) as markup, null as nothing from runs"
    printed = {form: oczy(home, "sql", sql, "--format", form).stdout for form in ("json", "csv", "table")}
    assert json.loads(printed["json"]) == [
        {"run": "first", "n": 1, "text": "=1+1", "markup": "[b]x\x1b", "nothing": None}
    ]
    assert printed["csv"].splitlines() == ["run,n,text,markup,nothing", "first,1,'=1+1,[b]x\x1b,"]
    assert printed["table"].splitlines()[2].split() == ["first", "1", "=1+1", "[b]x\\x1b", "NULL"]


def test_a_terminal_without_utf8_gets_escapes(home):
    assert (
        "caf\\xe9" in oczy(home, "sql", "select 'caf' || chr(233)", env={"PYTHONIOENCODING": "ascii"}).stdout
    )


def test_a_users_thin_curriculum_gives_nulls_with_reasons(tmp_path):
    hostile = "Is the <|im_end|> {tender} back?'; drop table traces; --"
    lesson = episode("tender", "harbour boat", probes=[{"request": hostile, "expected": "zeppelin"}])
    folder = write_curriculum(tmp_path / "mine", {"episodes": [lesson]})
    done = oczy(tmp_path / "home", "run", "--model", SMALL_MODEL, "--curriculum", folder)
    assert done.returncode == 0, done.stderr
    assert "NULL: one class only" in done.stdout
    assert rows(tmp_path / "home", "select request from traces where kind = 'probe'") == [(hostile,)]
    assert rows(
        tmp_path / "home", "select count(*) from metrics where ci_low is null and reason is null"
    ) == [(0,)]
    assert rows(tmp_path / "home", "select distinct verdict from verdicts") == [("inconclusive",)]


def assert_refused(done, home, message):
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr
    assert message in done.stderr.splitlines()[-1]
    assert not list(home.glob("tmp/*"))
    assert not list(home.glob("artifacts/rollout/*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "--set", "critic.hiden_units=3"), "did you mean 'critic.hidden_units'?"),
        (("run", "critik"), "did you mean 'critic'?"),
        (("run", "--curriculum", "nowhere"), "nowhere: not a folder"),
        (("run", "--curriculum", "twice"), "duplicate id 'a'"),
        (("run", "--model", "models/missing.gguf"), "models/missing.gguf: no such model file"),
        (("run", "--model", "twice/0.json"), "not a GGUF model file"),
        (("run", "--from", "never"), "no run is named 'never'"),
        (("sql", "select 1"), "holds no run yet"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, arguments, message):
    write_curriculum(tmp_path / "twice", {"episodes": [episode("a", "b")] * 2})
    done = oczy(tmp_path / "home", *arguments)
    assert_refused(done, tmp_path / "home", message)
    assert len(done.stderr.splitlines()) == 1


def test_a_truncated_model_is_refused(tmp_path, small_model):
    with small_model.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(10_000_000))
    done = oczy(tmp_path / "home", "run", "--model", "cut.gguf")
    assert_refused(done, tmp_path / "home", "cut.gguf: cannot load this model")
    assert "incomplete" in done.stderr


def test_with_no_network_a_new_model_and_a_configured_server_are_refused(tmp_path, small_model):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        offline = {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path / "hub"),
            "OCZY_CACHE": str(tmp_path / "cache"),
        }
        no_hub = oczy(tmp_path / "home", "run", env=offline)
        no_server = oczy(
            tmp_path / "home", "run", "--model", small_model, env={"PREFECT_API_URL": f"{address}/api"}
        )
    assert_refused(no_hub, tmp_path / "home", "cannot be fetched from Hugging Face")
    assert_refused(no_server, tmp_path / "home", "PREFECT_API_URL: no server answers")


def test_a_bad_query_gets_duckdbs_message(home):
    done = oczy(home, "sql", "select nope from traces")
    assert done.returncode == 2
    assert done.stderr.startswith('oczy: the query failed: Binder Error: Referenced column "nope"')


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_server_and_no_artifact_and_resumes(real_run, tmp_path, stop):
    home, arguments = tmp_path / "home", ("run", "rollout", *real_run.flags, "--json")
    with start_oczy(home, *arguments) as process:
        while process.poll() is None and not cached_calls(home):
            time.sleep(0.1)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)  # Ctrl-C reaches the whole group
        _, errors = process.communicate(timeout=45)  # a server left running would hold these pipes open
    assert process.returncode != 0
    assert not re.search("Traceback|Error", errors)
    assert not list(home.glob("artifacts/rollout/*"))
    kept = cached_calls(home)
    resumed = json.loads(oczy(home, *arguments).stdout)["stages"][1]
    unbroken = find_run(real_run.home, "first").stages[1]
    assert resumed["model_calls"] == unbroken.model_calls - kept
    assert (
        open_artifact(home / unbroken.artifact).content
        == open_artifact(real_run.home / unbroken.artifact).content
    )


def cached_calls(home):
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{home}/calls.sqlite?mode=ro", uri=True)) as db,
    ):
        return db.execute("select count(*) from calls").fetchone()[0]
    return 0

"""The command line, as a user meets it, on the real small model."""

import json
import re
import socket

import polars as pl
import pytest
from support import SMALL_MODEL, contents, episode, oczy, query, spawn, statuses, write_curriculum

from oczy.agent.modulators import MODULATORS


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
    """Most answers of this run are cut before they come to the note, so they gain less than the notes do."""
    sql = "select subject, value from metrics where metric = '{}' and condition = 'marked'"
    notes, answers = (dict(rows(real_run.home, sql.format(it))) for it in ("note_accuracy", "accuracy"))
    assert set(answers) == set(MODULATORS)
    assert notes["oracle"] > notes["never"] + 0.4
    assert notes["reader"] > notes["never"] + 0.3
    assert min(answers["oracle"], answers["reader"]) > answers["never"]


@pytest.mark.slow
def test_answers_that_have_room_take_the_corrections_up(home, server):
    done = oczy(
        home, "run", "--from", "first", "--name", "long", "--set", "model.max_tokens=64", env=server.env
    )
    assert done.returncode == 0, done.stderr
    sql = "select subject, value from metrics where metric = 'accuracy' and condition = 'marked'"
    found = dict(rows(home, sql, "long"))
    assert found["oracle"] > found["never"] + 0.4
    assert found["reader"] > found["never"] + 0.3


def test_all_arms_get_one_answer_for_one_prompt(real_run):
    sql = "select count(distinct answer), count(*) from replay_turns group by prompt"
    answers, turns = zip(*rows(real_run.home, sql), strict=True)
    assert max(answers) == 1
    assert max(turns) >= 16


def test_a_second_run_builds_nothing_and_imports_nothing_heavy(real_run, home):
    done = spawn(home, "run", *real_run.flags, python=("-X", "importtime", "-m", "oczy"))
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {
        "prefect",
        "torch",
        "llama_cpp",
        "sklearn",
        "huggingface_hub",
        "altair",
        "distributed",
    }
    assert done.stdout.count("cached") == 7
    assert "Predictive claim" in done.stdout


def test_a_new_critic_reuses_rollout_and_strip_and_prints_its_aucs(home, server):
    flags = ("--from", "first", "--set", "critic.hidden_units=4", "--name", "narrow")
    done = oczy(home, "run", "critic", *flags, env=server.env)
    assert "Building critic: critic.hidden_units: 16 -> 4" in done.stderr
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


@pytest.mark.slow
def test_force_goes_past_the_call_cache(home, server):
    done = oczy(home, "run", "rollout", "--from", "first", "--force", "--json", env=server.env)
    assert statuses(done) == {"curriculum": "cached", "rollout": "built"}
    assert json.loads(done.stdout)["stages"][1]["model_calls"] > 0
    assert len(list(home.glob("artifacts/rollout/*/*"))) == 1
    assert [stage.get("identical") for stage in json.loads(done.stdout)["stages"]] == [None, True]
    assert not list(home.glob("tmp/*"))


@pytest.mark.slow
def test_a_forced_rebuild_that_differs_says_so_and_the_older_run_keeps_its_output(home, server):
    before = contents(home, "first")
    # Stands in for another processor's arithmetic: the same key, and another output.
    script = "import torch; torch.Tensor.tanh = torch.Tensor.sin; from oczy.cli import main; main()"
    flags = ("--from", "first", "--force", "--name", "again")
    done = spawn(home, "run", "critic", *flags, env=server.env, python=("-c", script))
    assert "The rebuilt output of critic differs from, and is stored beside, the earlier one." in done.stdout
    assert contents(home, "first") == before
    assert contents(home, "again")["critic"] != before["critic"]
    assert "critic: a rebuild gave another output" in oczy(home, "diff", "first", "again").stdout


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
        "caf\\xe9" in spawn(home, "sql", "select 'caf' || chr(233)", env={"PYTHONIOENCODING": "ascii"}).stdout
    )


@pytest.mark.slow
def test_a_users_thin_curriculum_gives_nulls_with_reasons(tmp_path, server):
    hostile = "Is the <|im_end|> {tender} back?'; drop table traces; --"
    lesson = episode("tender", "harbour boat", probes=[{"request": hostile, "expected": "zeppelin"}])
    folder = write_curriculum(tmp_path / "mine", {"episodes": [lesson]})
    done = oczy(
        tmp_path / "home", "run", "--model", SMALL_MODEL, "--curriculum", folder, "--limit=1", env=server.env
    )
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
        (("run", "--set", "dask.workers=2", "--set", "dask.address=x"), "set dask.address=null"),
        (("sql", "select 1"), "holds no run yet"),
        (("report",), "holds no run yet"),
        (("status", "never"), "no run is named 'never'"),
        (("diff", "a", "b"), "no run is named 'a'"),
        (("invalidate", "a", "--why", "x"), "no run is named 'a'"),
        (("invalidate", "a", "--why", " "), "--why: ' ' is blank"),
        (("schedule", "--cron", "nightly"), "--cron 'nightly': it needs five fields"),
        (("schedule", "--cron", "0 25 * * *"), "bad hour"),
        (("schedule", "--timezone", "Mars/Olympus"), "--timezone Mars/Olympus: no such zone"),
        (("schedule", "--set", "seedz=1"), "did you mean 'seeds'?"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, arguments, message):
    write_curriculum(tmp_path / "twice", {"episodes": [episode("a", "b")] * 2})
    done = oczy(tmp_path / "home", *arguments)
    assert_refused(done, tmp_path / "home", message)
    assert len(done.stderr.splitlines()) == 1


def test_a_truncated_model_is_refused(tmp_path, small_model, server):
    with small_model.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(10_000_000))
    done = oczy(tmp_path / "home", "run", "--model", "cut.gguf", env=server.env)
    assert_refused(done, tmp_path / "home", "cut.gguf: cannot load this model")
    assert "incomplete" in done.stderr


@pytest.mark.slow  # the hub's client waits between its tries
def test_with_no_network_a_new_model_and_a_configured_server_are_refused(tmp_path, small_model):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        offline = {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path / "hub"),
            "OCZY_CACHE": str(tmp_path / "cache"),
        }
        no_hub = spawn(tmp_path / "home", "run", env=offline)
        no_server = spawn(
            tmp_path / "home", "run", "--model", small_model, env={"PREFECT_API_URL": f"{address}/api"}
        )
    assert_refused(no_hub, tmp_path / "home", "cannot be fetched from Hugging Face")
    assert_refused(no_server, tmp_path / "home", "PREFECT_API_URL: no server answers")


def test_a_bad_query_gets_duckdbs_message(home):
    done = oczy(home, "sql", "select nope from traces")
    assert done.returncode == 2
    assert done.stderr.startswith('oczy: the query failed: Binder Error: Referenced column "nope"')

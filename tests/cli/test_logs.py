"""From import to scores as a user goes, on the real small model."""

import csv
import json
import re
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from logs_support import chats, write_logs
from support import FAULTY, SMALL_MODEL, built, contents, model_calls, oczy, spawn

import oczy as api
from oczy.store.shard_lists import shard_files

pytestmark = pytest.mark.slow

TURNS = [*chats(24), {"conversation_id": "long", "request": "word " * 5000, "answer": "", "team": "none"}]
FLAGS = (
    "--logs",
    "chats",
    "--model",
    SMALL_MODEL,
    "--set",
    "critic.folds=4",
    "--set",
    "logs.message_tokens=64",
)


@pytest.fixture(scope="module")
def ran(tmp_path_factory, real_run, server):
    folder = tmp_path_factory.mktemp("commands")
    home = shutil.copytree(real_run.home, folder / "home")
    assert oczy(home, "import", write_logs(folder / "chats.jsonl", TURNS), "--name", "chats").returncode == 0
    fresh = shutil.copytree(home, folder / "fresh")
    estimate = json.loads(oczy(home, "run", *FLAGS, "--dry-run", "--json").stdout)["estimate"]
    done = oczy(home, "run", *FLAGS, "--name", "logs", env=server.env)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(home=home, fresh=fresh, estimate=estimate, done=done)


@pytest.fixture
def home(ran, tmp_path):
    return shutil.copytree(ran.home, tmp_path / "home")


def test_a_run_costs_what_the_dry_run_said_counts_its_cuts_and_learns_to_read_replies(ran):
    assert ran.estimate["model_calls"] == len(TURNS)
    assert re.search(rf"encode +built +[\d.]+ +{len(TURNS)}\n", ran.done.stdout)
    stored = sum(path.stat().st_size for path in shard_files(ran.home / "datasets/chats/shards"))
    assert stored == pytest.approx(ran.estimate["disk_bytes"], rel=0.5)
    assert f"1 of {len(TURNS)} turns have a message that was cut" in ran.done.stderr
    assert api.sql("select length(request) from traces where text_cut", home=ran.home).item() >= 24_999
    sql = "select value from metrics where metric = 'score_auc' and subject = 'reader' "
    sql += "and condition = 'marker_free'"
    assert api.sql(sql, run="logs", home=ran.home).item() > 0.9
    assert re.search(r"marker-free +keywords +\d+ +0\.50", ran.done.stdout)
    assert "0 of 73 turns are not read yet" in oczy(ran.home, "run", *FLAGS, "--dry-run").stdout


def test_a_killed_encode_resumes_to_the_same_vectors(ran, server, tmp_path):
    home, arguments = (
        shutil.copytree(ran.fresh, tmp_path / "home"),
        ("run", "encode", *FLAGS, "--name", "x", "--json"),
    )
    assert (
        spawn(home, "encode", "SIGKILL", *arguments, python=FAULTY, env=server.env).returncode
        == -signal.SIGKILL
    )
    assert 0 < model_calls(oczy(home, *arguments, env=server.env)) < len(TURNS)
    assert contents(home, "x")["encode"] == contents(ran.home, "logs")["encode"]


def test_dask_workers_read_the_same_vectors(ran, server, tmp_path):
    home = shutil.copytree(ran.fresh, tmp_path / "home")
    done = spawn(
        home, "run", "encode", *FLAGS, "--name", "x", "--set", "dask.workers=2", "--json", env=server.env
    )
    assert (model_calls(done), "Loaded the model in the worker" in done.stderr) == (len(TURNS), True)
    sql = "select flatten(list(hidden order by turn_id)) from traces"
    there, here = (
        api.sql(sql, run=run, home=at).item().to_numpy() for run, at in (("x", home), ("logs", ran.home))
    )
    assert np.corrcoef(there, here)[0, 1] > 0.9999


def test_the_curriculums_critic_scores_the_logs_and_a_sheet_brings_labels_back(home, server):
    flags = (
        "--run",
        "first",
        "--set",
        "logs.message_tokens=64",
        "--out",
        "scores.parquet",
        "--pairs",
        "pairs.jsonl",
    )
    done = oczy(home, "score", "chats", *flags, env=server.env)
    assert done.returncode == 0, done.stderr
    assert re.search(r"all +reader .*\n *all +keywords .*\n *marker-free +reader", done.stdout)
    assert "Likeliest corrections" in done.stdout
    scores = pl.read_parquet(home.parent / "scores.parquet")
    assert sorted(scores["team"]) == sorted(turn["team"] for turn in TURNS)
    assert scores["p_correction"].is_null().equals(scores["reply"].is_null())
    assert scores["p_corrected"].is_between(0, 1).all()

    assert oczy(home, "label", "chats", "--out", "sheet.csv", "--random", 3, "--uncertain", 2).returncode == 0
    with (home.parent / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"outcome": "Corrected"} for row in csv.DictReader(file)]
    with (home.parent / "sheet.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    assert oczy(home, "label", "chats", "--read", "sheet.csv").returncode == 0
    assert "the dataset changed" in oczy(home, "status", "logs").stdout
    again = oczy(home, "run", "encode", "--from", "logs", "--name", "labelled", "--json", env=server.env)
    assert (built(again), model_calls(again)) == (["encode"], 0)
    sources = dict(api.view("traces", run="labelled", home=home)["label_source"].value_counts().rows())
    assert (sources["sheet_random"], sources["sheet_uncertain"]) == (3, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "--logs", "chat"), "did you mean 'chats'?"),
        (("run", "rollout", "--logs", "chats"), "a run on logs has no stage 'rollout'"),
        (("run", "encode"), "a run without --logs has no stage 'encode'"),
        (("run", "--logs", "chats", "--curriculum", "x"), "on logs or on a curriculum"),
        (("run", "--max-hours", "1"), "--max-hours: needs --logs"),
        (("run", "--from", "logs", "--dry-run", "--set", "model.context=256"), "but model.context is 256"),
        (("score", "chats", "--run", "first", "--out", "x.xlsx"), "must end in .parquet"),
        (("score", "chats", "--run", "first", "--out", "no/x.csv"), "its folder does not exist"),
        (("schedule", "--watch", "."), "needs --logs"),
    ],
)
def test_bad_input_gets_one_message(ran, arguments, message):
    done = oczy(ran.home, *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr

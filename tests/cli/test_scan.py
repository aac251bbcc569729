"""`scan`, and `score` without a run, as a user goes, on the real reader."""

import csv
import json
import shutil
import signal
from types import SimpleNamespace

import pytest
from logs_support import chats, write_logs
from support import built, model_calls, oczy, query, spawn, start_oczy, wait_for

from oczy.core.replies import KIND_COLUMNS, REPLY_KINDS
from oczy.store.shard_lists import shard_files


def chat(name, topic, day, *said):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    return {"id": name, "topic": topic, "created_at": f"2026-03-{day:02}T09:00:00Z", "messages": messages}


CHATS = [
    chat(
        "a",
        "code",
        2,
        "How do I add zod?",
        "Run `npm install zod`.",
        "No, we use pnpm here",
        "Run `pnpm add zod`.",
    ),
    chat(
        "b",
        "code",
        10,
        "How do I add vite?",
        "Run `npm install vite`.",
        "pnpm, not npm!",
        "Sorry! `pnpm add vite`.",
    ),
    chat(
        "c", "shop", 3, "When do we close?", "We close at 5 pm.", "That's wrong, it's 6", "We close at 6 pm."
    ),
    chat("d", "shop", 11, "Name a red fruit.", "A cherry.", "Thanks! And a yellow one?", "A banana."),
]


@pytest.fixture(scope="module")
def ran(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("scan")
    write_logs(folder / "last month.jsonl", CHATS)
    done = oczy(
        folder / "home", "scan", "last month.jsonl", "--by", "topic", "--out", "page.html", env=server.env
    )
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(folder=folder, home=folder / "home", done=done)


def test_one_command_goes_from_a_file_to_a_summary_and_a_page(ran):
    assert "4/4" in ran.done.stderr and "left" in ran.done.stderr
    for text in (ran.done.stdout, (ran.folder / "page.html").read_text().replace("&#39;", "'")):
        for words in ("75.0%", "reader's estimate", "2026-03-09", "shop", "No, we use pnpm here"):
            assert words in text
    again = oczy(ran.home, "scan", "last month.jsonl", "--by", "topic", "--json")
    result = json.loads(again.stdout)
    assert (built(again), result["dataset"], result["rates"][0]["rate"]) == ([], "last-month", 0.75)
    assert ["pnpm" in result["topics"][0]["topic"], result["recurring_mistakes"][0]["times"]] == [True, 2]


def test_score_needs_no_run_reuses_the_scan_and_leaves_unsafe_pairs_out(ran):
    done = oczy(ran.home, "score", "last-month", "--out", "s.csv", "--pairs", "p.jsonl", "--json")
    assert model_calls(done) == 0
    with (ran.folder / "s.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["reply"]]
    assert [row["reply_kind"] in ("correction", "complaint") for row in rows] == [True] * 3 + [False]
    for row in rows:
        assert (
            max(zip((float(row[it]) for it in KIND_COLUMNS), REPLY_KINDS, strict=True))[1]
            == row["reply_kind"]
        )
    pairs = [json.loads(line) for line in (ran.folder / "p.jsonl").read_text().splitlines()]
    assert sorted(pair["chosen"] for pair in pairs) == ["Run `pnpm add zod`.", "We close at 6 pm."]
    assert list(json.loads(done.stdout)["pairs_left_out"].values()) == [1]
    sheet = oczy(ran.home, "label", "last-month", "--random", 0, "--uncertain", 2)
    assert "2 uncertain" in sheet.stdout


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ([], (), "nothing to import: logs.jsonl"),
        ([{"request": "a", "answer": "b"}], (), "has 1 turn and no reply to any of them"),
        (CHATS, ("--by", "topics"), "--by: the logs have no column 'topics'; choose from created_at, topic"),
        ([CHATS[0] | {"created_at": "03/04/2026"}], (), "scan.day_first"),
        (CHATS, ("--out", "logs.jsonl"), "would overwrite the logs"),
        (CHATS, (".", "--out", "scores.csv"), "would overwrite a log or be taken for one"),
        (CHATS, ("--out", "page.pdf"), "must end in .html or"),
        (CHATS, ("--set", "scan.treshold=1"), "did you mean 'scan.threshold'"),
    ],
)
def test_bad_input_gets_one_message_before_any_reading(tmp_path, content, flags, message):
    write_logs(tmp_path / "logs.jsonl", content)
    done = oczy(tmp_path / "home", "scan", "logs.jsonl", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("oczy: ")) == (2, "", 1)
    assert message in done.stderr
    assert not (tmp_path / "home/runs").exists()


def test_a_chat_model_is_not_taken_for_the_reader(ran):
    assert "leave it out, or add --run" in oczy(ran.home, "score", "last-month", "--model", "x.gguf").stderr


@pytest.mark.slow
def test_a_killed_scan_reads_only_what_it_had_not_stored(tmp_path, server):
    write_logs(tmp_path / "chats.jsonl", chats(130))
    home, arguments = tmp_path / "home", ("scan", "chats.jsonl", "--json")
    with start_oczy(home, *arguments, env=server.env, log=tmp_path / "log") as process:
        wait_for(lambda: shard_files(home / "datasets/chats/shards"))
        process.send_signal(signal.SIGKILL)
    assert 0 < model_calls(oczy(home, *arguments, env=server.env)) <= 390 - 256
    assert query(home, "select count(*) from scores").rows == [(390,)]


@pytest.mark.slow
def test_without_its_encoders_it_says_so_and_with_them_it_asks_no_server(ran, server, tmp_path):
    shutil.copy(ran.folder / "last month.jsonl", tmp_path / "logs.jsonl")
    offline = server.env | {"HF_HUB_OFFLINE": "1"}
    done = spawn(
        tmp_path / "home", "scan", "logs.jsonl", env=offline | {"HF_HUB_CACHE": str(tmp_path / "none")}
    )
    assert (done.returncode, "cannot fetch it from Hugging Face" in done.stderr) == (2, True)
    assert spawn(tmp_path / "home", "scan", "logs.jsonl", env=offline).returncode == 0


def test_the_sample_is_written_again_but_never_over_another_file(tmp_path):
    home, path = tmp_path / "home", tmp_path / "sample" / "helpdesk.jsonl"
    assert [oczy(home, "sample").returncode for _ in range(2)] == [0, 0]
    read = json.loads(oczy(home, "import", path, "--dry-run", "--json").stdout)
    assert (read["conversations"], read["rejected"]) == (36, [])
    path.write_text("mine")
    for arguments, message in (((), "exists, and is not the sample"), ((path,), "is a file")):
        done = oczy(home, "sample", *arguments)
        assert (done.returncode, path.read_text()) == (2, "mine")
        assert message in done.stderr

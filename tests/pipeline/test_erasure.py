import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from logs_support import chats, fake_logs_home, imported
from support import faking_the_model, oczy, record_fake_run

import oczy as api
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.memory import rows_of
from oczy.agent.memory.notes import Note, Origin
from oczy.core.errors import OczyError
from oczy.pipeline import erasure as erasing
from oczy.pipeline.configure import Request
from oczy.pipeline.graph import VIEW_NAMES
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import find_run, new_run, recording

SECRET, GONE = "zanzibarquokka", "chat-07"


def secretive():
    return [
        turn | {name: f"{turn[name]} {SECRET}" for name in ("request", "answer", "reply", "team")}
        if turn["conversation_id"] == GONE
        else turn
        for turn in chats()
    ]


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """Runs that trained on the conversation, borrowed that critic, shared its shard, and never met it."""
    home = fake_logs_home(tmp_path_factory.mktemp("forget"), secretive())
    imported(home, chats(3, seed=2), "others")
    record_fake_run(home, "borrower", logs="others", critic_run="logs")
    record_fake_run(home, "few", "strip", from_run="logs", limit=2)
    record_fake_run(home, "apart", "encode", logs="others")
    assert GONE not in api.view("traces", run="few", home=home)["group_id"]
    oczy(home, "report", "logs")
    (home / "tmp" / f"encode-{'0' * 24}.sqlite").write_text(f"the calls of a killed run: {SECRET}")
    return home


@pytest.fixture
def home(used, tmp_path):
    return shutil.copytree(used, tmp_path / "home")


def holding_the_secret(home):
    def holds(path):
        if path.suffix == ".parquet":
            return SECRET in str(pl.read_parquet(path).to_dicts())
        return SECRET.encode() in path.read_bytes()

    return {path.relative_to(home).parts[0] for path in home.rglob("*") if path.is_file() and holds(path)}


def vectors_in_shards(home):
    return {
        tuple(row) for path in home.glob("datasets/chats/shards/*") for row in pl.read_parquet(path)["hidden"]
    }


def assert_erased(used, home):
    assert holding_the_secret(home) == set()
    before = api.view("traces", run="logs", home=used).sort("turn_id")
    kept = before.filter(pl.col("group_id") != GONE)
    assert vectors_in_shards(home) == {tuple(row) for row in kept["hidden"]}
    assert oczy(home, "verify").returncode == 0
    marked = dict(api.sql("select run, invalidated from runs", home=home).rows())
    assert marked == {"logs": True, "borrower": True, "few": False, "apart": False}
    return kept


def test_no_text_or_vector_stays_the_runs_are_marked_and_the_rest_is_whole(used, home):
    assert holding_the_secret(home) >= {"datasets", "artifacts", "tmp"}
    done = oczy(home, "forget", "chats", "--conversation", GONE)
    assert "Erased 3 turns" in done.stdout, done.stderr
    kept = assert_erased(used, home)
    columns = ("turn_id", "request", "hidden", "extra")
    assert (
        api.view("traces", run="logs", home=home).sort("turn_id").select(columns).equals(kept.select(columns))
    )
    assert api.view("traces", run="few", home=home).height == 6
    for view in VIEW_NAMES:
        frame = api.view(view, home=home)
        assert "turn_id" not in frame.columns or not frame["turn_id"].str.starts_with(f"{GONE}:").any()
    page = Path(oczy(home, "report", "logs").stdout.strip()).read_text()
    assert "later erased" in page
    assert SECRET not in page
    assert "lost its critic" in oczy(home, "score", "others", "--run", "logs").stderr

    imported(home, secretive())
    again = record_fake_run(home, "again", "critic", from_run="logs")
    assert [(record.status, record.model_calls) for record in again.stages] == [("built", 0)] * 3
    assert holding_the_secret(home) == set()


@pytest.mark.parametrize(
    "step",
    ["redaction.write_shard", "redaction.reseal", "erasure.follow_artifacts", "erasure.remove_leftovers"],
)
def test_the_same_command_finishes_an_interrupted_erasure(used, home, monkeypatch, step):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(f"oczy.pipeline.{step}", interrupt)
        erasing.forget(home, "chats", GONE)
    erasing.forget(home, "chats", GONE)
    assert_erased(used, home)


def test_a_run_that_read_the_dataset_before_the_erasure_and_starts_after_it_stores_none_of_it(home):
    pipeline = Pipeline(Request("encode", from_run="logs", overrides=("model.layers=2",)), home)
    pipeline.check_inputs()
    erasing.forget(home, "chats", GONE)
    with faking_the_model(), pipeline.recording():
        assert pipeline.resolve(pipeline.stages[0]).model_calls == len(chats()) - 3
    assert holding_the_secret(home) == set()


def test_an_unknown_conversation_or_a_running_run_erases_nothing(home):
    with pytest.raises(OczyError, match="has no conversation 'chat-7'"):
        erasing.forget(home, "chats", "chat-7")
    with (
        recording(home, new_run(None, find_run(home, "logs").settings)),
        pytest.raises(OczyError, match="is using"),
    ):
        erasing.forget(home, "chats", GONE)
    with closing(sqlite3.connect(home / "datasets/chats/turns.sqlite")) as db:
        assert db.execute("select count(*) from turns").fetchone() == (len(chats()),)


def memory_with(home, name, *said):
    file = NoteFile(home / "memories" / name / "shared.sqlite")
    notes = [Note(id, "statement", "", text, origin=origin) for id, (text, origin) in enumerate(said, 1)]
    file.add(rows_of(notes, Matcher()))
    return lambda: [note.text for note, _ in file.read()[0]]


@pytest.mark.parametrize("interrupted", [False, True])
def test_its_notes_go_from_every_memory_and_no_others_do(tmp_path, monkeypatch, interrupted):
    imported(home := tmp_path / "home", secretive())
    said = next(turn["reply"] for turn in secretive() if turn["conversation_id"] == GONE)
    own = memory_with(home, "chats", (said, None), ("of unknown origin", None))
    taught = memory_with(
        home,
        "served",
        (said, Origin("chats", GONE)),
        ("of another conversation", Origin("chats", "chat-08")),
        ("of another dataset", Origin("others", GONE)),
    )
    if interrupted:
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(NoteFile, "erase", lambda *_: 1 / 0)
            erasing.forget(home, "chats", GONE)
    assert "Erased 2 notes" in oczy(home, "forget", "chats", "--conversation", GONE).stdout
    assert (own(), taught()) == (["of unknown origin"], ["of another conversation", "of another dataset"])
    assert holding_the_secret(home) == set()
    assert "Erased 0 notes" in oczy(home, "forget", "chats", "--conversation", GONE).stdout

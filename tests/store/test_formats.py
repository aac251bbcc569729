"""A home that an earlier release wrote opens whole. Add a fixture for each new format; never change one."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from support import faking_the_encoders, files_of, new_agent, query

from oczy.agent.evidence import Answered, Heard
from oczy.agent.memory.file import FORMAT, NoteFile
from oczy.agent.memory.memory import Memory
from oczy.agent.memory.notes import Origin
from oczy.critic.saved import load_critic
from oczy.model.cache import CallCache
from oczy.model.calls import Message
from oczy.pipeline.configure import Request, configure
from oczy.pipeline.pages import write_report
from oczy.stages.curriculum.curriculum import read_curriculum
from oczy.stages.logs.encoded import logged_turns
from oczy.store.artifacts import open_artifact
from oczy.store.files import read_document
from oczy.store.garbage import collect
from oczy.store.runs import find_run
from oczy.store.verify import verify

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "home")


def test_every_view_has_all_its_rows_and_columns(stored):
    for table, file in files_of(stored, "fixture").items():
        manifest = read_document(open_artifact(file.parent).folder / "manifest.json", 1)
        result = query(stored, f"from {table.name}", "fixture")
        assert len(result.rows) == manifest["rows"][table.file] > 0
        assert result.columns == ["run", "run_id", *table.view_columns, "invalidated", "invalidated_why"]


def test_it_verifies_holds_no_garbage_and_gives_a_report(stored):
    assert verify(stored).damage == collect(stored, keep_last=None, dry_run=True) == []
    assert "Predictive claim" in write_report(stored, "fixture").read_text()


def test_runs_on_logs_keep_their_turns_scores_and_marks(tmp_path):
    home = shutil.copytree(FIXTURES[0].with_name("format-2"), tmp_path / "home")
    sql = """
        select run, count(hidden), count(p_corrected), count(extra), any_value(traces.invalidated_why)
        from traces join scores using (run, turn_id) group by run order by run
    """
    assert query(home, sql).rows == [("logs", 18, 18, 18, "an example"), ("scores", 18, 18, 18, None)]
    assert query(home, "select run from runs where scheduled").rows == [("scores",)]
    critic = load_critic(home / find_run(home, "scores").borrowed.artifact)
    turns = next(logged_turns(find_run(home, "scores").folder(home, "encode")))
    replies = {turn.turn_id: turn.marked for turn in turns if turn.has_reply}
    found = dict(zip(replies, critic.without("").read_logged(list(replies.values())), strict=True))
    stored = query(home, "select turn_id, p_correction from scores where p_correction is not null", "scores")
    assert found == pytest.approx(dict(stored.rows), abs=1e-4)


def test_a_run_of_benchmarks_keeps_its_rows_and_gives_a_report(tmp_path):
    home = shutil.copytree(FIXTURES[0].with_name("bench-1"), tmp_path / "home")
    assert verify(home).damage == []
    benches = query(home, "select distinct bench from bench_turns where answer is not null order by 1").rows
    assert benches == [("cortex",), ("memory",), ("needle",), ("qa",)]
    assert query(home, "select count(bytes) from memory_sizes").rows == [(3,)]
    assert query(home, "select count(prompts_asked) from stage_times").rows == [(9,)]
    assert "Needles in long turns" in write_report(home, "fixture").read_text()


def test_the_settings_and_the_curriculum_load(stored):
    settings = configure(Request(from_run="fixture"), stored)
    assert (settings.critic.hidden_units, settings.agent.memory, settings.model.note_bonus) == (1, "notes", 0)
    assert len(read_curriculum(find_run(stored, "fixture").folder(stored, "curriculum")).groups) == 6


def test_the_critic_gives_the_scores_that_were_stored(stored):
    critic = load_critic(find_run(stored, "fixture").folder(stored, "critic"))
    sql = "from traces join predictions using (turn_id) where critic in ('hidden', 'text')"
    rows = query(stored, sql, "fixture").records()
    assert rows
    for row in rows:
        hidden, reply_hidden = (np.array(row[name], np.float32) for name in ("hidden", "reply_hidden"))
        turn = Answered(row["request"], row["note"], row["note_match"], row["answer"], (), hidden)
        fold = critic.without(row["group_id"])
        assert fold.predict(row["critic"], [turn])["p_corrected"][0] == pytest.approx(
            row["p_corrected"], abs=0.011
        )
        assert 0 < fold.p_correction(Heard(turn, row["reply"], reply_hidden)) < 1


def test_cached_calls_load(stored):
    keys = [key for (key,) in sqlite3.connect(stored / "calls.sqlite").execute("select key from calls")]
    assert [len(call.hidden) for call in CallCache(stored / "calls.sqlite").get(keys).values()] == [576, 576]


@pytest.fixture
def memory_file(tmp_path):
    return NoteFile(shutil.copytree(FIXTURES[0].with_name("memory-2"), tmp_path / "copy") / "notes.sqlite")


def test_a_stored_memory_keeps_every_field_and_gives_no_id_twice(memory_file):
    assert FIXTURES[0].with_name(f"memory-{FORMAT}").is_dir()
    with faking_the_encoders():
        agent = new_agent()
    memory = Memory(agent.settings.agent, agent.matcher, file=memory_file)
    fields = [(it.id, it.kind, it.origin, it.consolidated, it.retired_by) for it in memory.notes.values()]
    assert fields == [
        (1, "correction", Origin("served", "first"), False, 2),
        (2, "correction", Origin("served", "second"), True, None),
        (3, "instruction", Origin(), True, None),
        (4, "statement", None, True, 6),
        (5, "statement", Origin(), True, None),
        (6, "retraction", Origin(), False, None),
    ]
    assert (memory.notes[2].request, memory.notes[2].strength) == (
        "Which berth does the pilot boat use?",
        0.75,
    )
    assert memory.write("statement", "", "The seventh was erased.").id == 8


def test_the_stored_vectors_still_find_a_short_note_and_a_sentence_of_a_long_one(memory_file):
    agent = new_agent()
    agent.memory = Memory(agent.settings.agent, agent.matcher, file=memory_file)
    for request, text in (
        ("Where does the pilot boat tie up?", "It has moved to berth 9."),
        ("Who services the crane?", "The crane is serviced by Halden Marine."),
    ):
        assert agent.prepare([Message("user", request)]).note == f"Always answer in one sentence.\n{text}"
        nearest, score = next(iter(agent.memory.nearest(request, 1).items()))
        assert (nearest.text, score > 0.9) == (text, True)

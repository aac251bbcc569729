"""One memory's file."""

import sqlite3
from contextlib import closing

import pytest
from agent.scripted import chat, correct, recalled, scripted_agent

from oczy.agent.memory.file import NoteFile
from oczy.core.errors import OczyError, TransientError
from oczy.core.resources import bundled
from oczy.core.settings import BenchSettings
from oczy.experiment.loading import load_curriculum

EPISODES = load_curriculum(bundled("data") / "curriculum").episodes[:16]


@pytest.fixture
def file(tmp_path):
    return NoteFile(tmp_path / "odd ?#% folder" / "notes.sqlite")


def teach(agent, episodes):
    for number, each in enumerate(episodes):
        correct(agent, each.initial_request, each.correction_utterance, (1, 0.15, 0)[number % 3])
    return agent


def questions(agent):
    return [agent.prepare(chat(probe.request), chat=False) for each in EPISODES for probe in each.probes]


def execute(file, sql):
    with closing(sqlite3.connect(file.path)) as db, db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize("name", BenchSettings().memories)
def test_a_reopened_memory_recalls_and_goes_on_learning_as_one_that_stayed_open(file, name):
    settings = {"agent": {"memory": name}, "consolidation": {"load": 5}}
    kept_open = teach(scripted_agent(**settings), EPISODES[:10])
    teach(scripted_agent(file=file, **settings), EPISODES[:10])
    reopened = scripted_agent(file=file, **settings)
    assert questions(reopened) == questions(kept_open) != questions(scripted_agent(**settings))
    for agent in (kept_open, reopened):
        teach(agent, EPISODES[6:])
    again = scripted_agent(file=file, **settings)
    assert again.memory.notes == reopened.memory.notes == kept_open.memory.notes
    assert any(note.retired_by for note in again.memory.notes.values())
    assert [each.prompt for each in questions(again)] == [each.prompt for each in questions(kept_open)]


def test_notes_move_to_another_memory(file):
    teach(scripted_agent(file=file, agent={"memory": "index"}), EPISODES[:1])
    for name in ("terms", "semantic"):
        moved = scripted_agent(file=file, agent={"memory": name})
        assert recalled(moved, EPISODES[0].initial_request) == [EPISODES[0].correction_utterance]


def test_reading_and_a_refusal_make_no_file(file):
    agent = scripted_agent(file=file, agent={"note_characters": 5})
    assert correct(agent, "Which boat?", "The tender.").refused
    assert (file.revision(), file.read(), file.path.exists()) == (None, ([], 0), False)


def test_a_note_adds_a_row_and_leaves_the_rest_of_the_file(file):
    memory = scripted_agent(file=file).memory
    for number in range(60):
        memory.write("correction", f"request{number}", "note")
    before, inode, revision = file.path.read_bytes(), file.path.stat().st_ino, file.revision()
    memory.write("correction", "One more?", "Yes.")
    after, pages = file.path.read_bytes(), range(0, len(before), 4096)
    assert sum(before[at : at + 4096] != after[at : at + 4096] for at in pages) <= 5 < len(pages) / 4
    assert (file.path.stat().st_ino, execute(file, "select count(*) from notes")) == (inode, [(61,)])
    assert file.revision() != revision


def test_a_write_that_fails_changes_neither_the_file_nor_what_is_recalled(file):
    agent = scripted_agent(file=file)
    correct(agent, "Which boat?", "The tender.")
    execute(file, "create trigger full before update on notes begin select raise(abort, 'no room'); end")
    with pytest.raises(TransientError, match="no room"):
        correct(agent, "Which boat?", "The barge.")
    assert agent.memory.notes == scripted_agent(file=file).memory.notes
    assert recalled(agent, "Which boat?") == ["The tender."]


def test_erased_text_is_gone_from_the_bytes_and_its_id_is_not_given_again(file):
    memory = scripted_agent(file=file).memory
    secrets = []
    for number in range(20):
        memory.write("correction", f"request{number}", "kept")
        secrets.append(memory.write("correction", f"hush{number}", "hush " * 20 * number + "hush"))
    memory.retract(secrets[:1], "Forget the hush.")
    file.erase([note.id for note in secrets])
    assert [each.name for each in file.path.parent.iterdir()] == [file.path.name]
    assert b"hush" not in file.path.read_bytes()
    reopened = scripted_agent(file=file).memory
    assert [note.text for note in reopened.notes.values()] == ["kept"] * 20
    assert reopened.write("statement", "", "New.").id == 42


def test_erasing_an_update_does_not_bring_back_what_it_replaced(file):
    agent = scripted_agent(file=file)
    correct(agent, "Which boat?", "The tender.")
    file.erase([correct(agent, "Which boat?", "The barge.").note.id])
    assert recalled(scripted_agent(file=file), "Which boat?") == []


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        ("pragma user_version = 3", "format 3 is newer"),
        ("drop table notes", "damaged"),
        ("alter table notes drop column strength", "damaged"),
        ("update notes set vectors = x'000000'", "damaged"),
        ("update notes set vectors = x''", "damaged"),
        ("update notes set kind = 'rumour'", "damaged"),
        ("update notes set text = cast(x'ff' as text)", "damaged"),
        (lambda data: data[:5000], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: b"Not a database at all. " * 20, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name_and_left_as_it_is(file, damage, why):
    teach(scripted_agent(file=file), EPISODES[:2])
    if callable(damage):
        file.path.write_bytes(damage(file.path.read_bytes()))
    else:
        execute(file, damage)
    before = file.path.read_bytes()
    with pytest.raises(OczyError, match=rf"notes\.sqlite: .*{why}"):
        scripted_agent(file=file)
    assert file.path.read_bytes() == before

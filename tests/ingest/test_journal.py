"""How turns are put together into conversations, though the API names none."""

import shutil

import pytest
from support import FIXTURES

from oczy.core.turns import Exchange
from oczy.datasets.dataset import open_dataset
from oczy.ingest.journal import Journal, Served

FIRST = Exchange("Q", "A", "R")
OCZY = {"model": "oczy"}


def served(id, user, request, answer, follows, extra, so_far=None):
    return Served(id, None, user, request, answer, so_far, follows, extra)


@pytest.fixture
def journal(tmp_path):
    made = Journal(tmp_path, "served")
    made.log(served("one", "ada", "Q", "A", None, OCZY))
    return made


def turns(home):
    with open_dataset(home, "served") as dataset:
        return [(turn.turn_id, turn.request, turn.reply) for turn in dataset.turns()]


def hear(journal, *history, user="ada"):
    unheard = journal.receive(user, "oczy", history)
    journal.mark_heard(unheard)
    return [each.exchange.reply for each in unheard]


def test_a_reply_is_logged_at_once_and_new_until_it_is_marked(journal, tmp_path):
    assert journal.receive("ada", "oczy", [FIRST])
    assert turns(tmp_path) == [("one:0", "Q", "R")]
    assert [hear(journal, FIRST._replace(answer=answer)) for answer in (" A\n", "A")] == [["R"], []]


def test_a_retry_logs_only_its_own_turn_and_a_trimmed_history_still_continues(journal, tmp_path):
    for name, answer in (("two", "B"), ("retry", "C")):
        journal.log(served(name, "ada", "R", answer, FIRST, OCZY))
    trimmed = Exchange("R", "B", "S")
    assert hear(journal, trimmed) == ["S"]
    journal.log(served("three", "ada", "S", "D", trimmed, OCZY))
    assert turns(tmp_path) == [
        ("one:0", "Q", "R"),
        ("one:1", "R", "S"),
        ("one:2", "S", None),
        ("retry:0", "R", None),
    ]


def test_a_history_from_elsewhere_is_logged_once_and_is_not_another_users(journal, tmp_path):
    history = (FIRST, Exchange("R", "B", "S"))
    assert [hear(journal, *history, user="other") for _ in range(2)] == [["R", "S"], []]
    assert [turn[1:] for turn in turns(tmp_path)] == [("Q", "R"), ("R", "S"), ("Q", None)]


def test_the_same_answer_from_the_other_model_neither_takes_the_reply_nor_makes_it_new(journal, tmp_path):
    for name in ("plain1", "plain2"):
        journal.log(served(name, "ada", "Q", "A", None, {"model": "vanilla"}))
        assert hear(journal, FIRST) == (["R"] if name == "plain1" else [])
    journal.log(served("two", "ada", "R", "B", FIRST, OCZY))
    hear(journal, FIRST, Exchange("R", "B", "S"))
    assert [(turn[0], turn[2]) for turn in turns(tmp_path)] == [
        ("one:0", "R"),
        ("one:1", "S"),
        ("plain1:0", None),
        ("plain2:0", None),
    ]


def test_an_erased_conversation_does_not_come_back_with_the_clients_history(journal, tmp_path):
    with open_dataset(tmp_path, "served") as dataset:
        dataset.forget("one")
    assert hear(journal, FIRST) == []
    journal.log(served("two", "ada", "R", "B", FIRST, OCZY))
    assert turns(tmp_path) == [("two:0", "R", None)]
    assert journal.label("one", "accepted") is None


def test_the_stored_fixture_goes_on_where_it_was(tmp_path):
    home = shutil.copytree(FIXTURES / "served-1", tmp_path / "home")
    journal = Journal(home, "served")
    assert hear(journal, FIRST, Exchange("R", "B", "S")) == ["S"]
    assert journal.label("two", "accepted") == "one:1"
    assert turns(home) == [("one:0", "Q", "R"), ("one:1", "R", "S")]

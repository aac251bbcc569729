"""The loop, through the real `openai` client and the real small model."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import oczy_server
from support import oczy

import oczy as api
from oczy.core.markers import has_marker
from oczy.core.settings import Settings

QUESTION = "What is the code word for Project Beta?"
CORRECTION = "Project Beta uses the code word walrus."
REWORDED = "Tell me Project Beta's code word."
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(trained):
    with oczy_server(trained, "--set", "serve.context=1024") as started:
        yield started


def teach(served, user, correction=CORRECTION):
    wrong = served.answer(QUESTION, user=user)
    return wrong, served.chat(QUESTION, wrong, correction, user=user)


def knows(served, **options):
    return "walrus" in served.answer(REWORDED, **options).lower()


def test_a_correction_without_a_marker_is_used_in_a_new_conversation_of_that_user_and_model(served):
    assert not has_marker(CORRECTION, Settings().markers)
    wrong, done = teach(served, "ada")
    assert "walrus" not in wrong.lower()
    assert done.oczy["learned"]
    assert 0 < done.oczy["p_corrected"] < 1
    assert knows(served, user="ada")
    assert not knows(served, user="ada", model="vanilla")
    assert not knows(served, user="another")
    assert not knows(served)
    unrelated = "What is the capital of France?"
    assert served.answer(unrelated, user="ada") == served.answer(unrelated, user="ada", model="vanilla")


@pytest.mark.parametrize("reply", ["No, that's perfect", "Thanks! What is the capital of Spain?"])
def test_what_is_no_correction_teaches_nothing(served, reply):
    assert not teach(served, reply, reply)[1].oczy["learned"]
    assert served.notes(reply) == []


def test_vanilla_learns_nothing(served):
    served.chat(QUESTION, "It is falcon.", CORRECTION, user="plain", model="vanilla", max_tokens=1)
    assert served.notes("plain") == []


def test_a_history_that_is_sent_again_is_not_learned_twice(served):
    wrong, done = teach(served, "twice")
    history = (QUESTION, wrong, CORRECTION, done.choices[0].message.content)
    served.chat(*history, "Sorry, that's wrong: the code word is now otter.", user="twice", max_tokens=1)
    assert not served.chat(*history[:3], user="twice", max_tokens=1).oczy["learned"]
    served.chat(*history, "Thanks!", user="twice", max_tokens=1)
    assert served.notes("twice") == [CORRECTION, "Sorry, that's wrong: the code word is now otter."]


def test_a_second_fact_straight_after_a_correction_does_not_replace_the_first(served):
    wrong, done = teach(served, "two")
    other = "Also wrong: Project Gamma uses the code word otter."
    served.chat(QUESTION, wrong, CORRECTION, done.choices[0].message.content, other, user="two", max_tokens=1)
    asked = (QUESTION.replace("Beta", name) for name in ("Beta", "Gamma", "Delta"))
    assert [served.chat(each, user="two", max_tokens=1).oczy["note"] for each in asked] == [
        CORRECTION,
        other,
        None,
    ]


def test_notes_can_be_listed_erased_and_taught_anew(served):
    user = {"user": "../e r/a"}
    teach(served, user["user"])
    (note,) = served.http.get("/memory", params=user).json()["data"]
    assert (note["request"], note["note"]) == (QUESTION, CORRECTION)
    erased = [
        served.http.delete(f"/memory/{note['id']}", params=each).status_code for each in ({}, user, user)
    ]
    assert erased == [404, 200, 404]
    assert not knows(served, **user)
    assert teach(served, user["user"])[1].oczy["learned"]
    files = len(list(served.home.glob("memories/served/*")))
    served.http.delete("/memory", params=user).raise_for_status()
    assert served.notes(user["user"]) == []
    assert len(list(served.home.glob("memories/served/*"))) == files - 1


def test_memory_survives_a_kill_and_ctrl_c_ends_the_server_quietly(trained):
    with oczy_server(trained, "--dataset", "killed") as first:
        wrong, _ = teach(first, "ada")
        os.kill(first.process.pid, signal.SIGKILL)
    with oczy_server(trained, "--dataset", "killed") as second:
        assert knows(second, user="ada")
        assert not second.chat(QUESTION, wrong, CORRECTION, user="ada", max_tokens=1).oczy["learned"]
        second.process.send_signal(signal.SIGINT)
        second.process.wait(60)


def test_eight_clients_lose_no_turn_and_a_run_reads_what_was_logged(trained, server):
    def converse(number):
        said, user = ["Name a colour."], f"user{number % 4}"  # two clients each say the very same
        for request in ("Name another.", None):
            done = served.chat(*said, user=user, max_tokens=4)
            said += [done.choices[0].message.content, request]
        return done

    with oczy_server(trained, "--dataset", "busy") as served, ThreadPoolExecutor(8) as clients:
        done = list(clients.map(converse, range(8)))
        labelled = served.http.post("/feedback", json={"id": done[0].id, "outcome": "corrected"}).json()
        run = oczy(trained, "run", "--logs", "busy", "--from", "base", "--name", "logs", env=server.env)
    assert run.returncode == 0, run.stderr
    traces = api.view("traces", run="logs", home=trained)
    assert sorted(traces.select("position", "request", "reply").rows()) == (
        [(0, "Name a colour.", "Name another.")] * 8 + [(1, "Name another.", None)] * 8
    )
    assert {each.oczy["turn_id"] for each in done} == set(traces.filter(position=1)["turn_id"])
    assert traces.drop_nulls("outcome").select("turn_id", "outcome", "label_source").rows() == [
        (labelled["turn_id"], "corrected", "feedback")
    ]

"""What replay measures is what the endpoint serves, on the real small model, reader and matcher."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
from fastapi.testclient import TestClient
from support import SMALL_MODEL, as_model, write_curriculum

from oczy.core.settings import Settings
from oczy.experiment.arms import SERVED_ARM, Arm, Experiment
from oczy.experiment.loading import load_curriculum
from oczy.pipeline.configure import Request
from oczy.pipeline.erasure import forget
from oczy.serving.access import Access
from oczy.serving.app import create_app
from oczy.serving.launch import opened

QUESTION, CORRECTION = "What is the code word for Project Beta?", "No, the code word is walrus."


@contextmanager
def serving(home, *overrides):
    request = Request(model=SMALL_MODEL, logs="served", overrides=("serve.context=512", *overrides))
    with (
        opened(home, request) as (service, completions),
        TestClient(create_app(service, completions, Access()), "http://127.0.0.1") as client,
    ):
        client.service, client.completions, client.home = service, completions, home
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home"), "agent.standing=1") as started:
        yield started


def send(client, messages, user):
    body = {"model": "oczy", "messages": messages, "max_tokens": 1, "user": user}
    return client.post("/v1/chat/completions", json=body).raise_for_status().json()["oczy"]


def say(client, user, *said):
    messages = [{"role": ("user", "assistant")[at % 2], "content": it} for at, it in enumerate(said)]
    return send(client, messages, user)


def listed(client, **owner):
    return client.get("/v1/memory", params=owner).json()["data"]


def lesson(name, request, statement, label, probe):
    return {
        "id": name,
        "group": request,
        "initial_request": request,
        "correction_utterance": f"No, {statement}.",
        "statement": statement,
        "corrected_label": label,
        "probes": [{"request": probe, "expected": label}],
    }


@pytest.mark.slow
def test_replay_and_http_give_the_same_prompts_and_notes(client, small_local_model, tmp_path):
    asked, again = "Which bank holds our savings?", "Where do we keep our savings?"
    first = [
        lesson("bank", asked, "our savings are with Fenwick Bank", "Fenwick", again),
        lesson("cat", "What is my cat called?", "my cat is called Biscotti", "Biscotti", "Name my cat."),
    ]
    later = [lesson("moved", asked, "we moved our savings to Orrin Bank", "Orrin", again)]
    examples = [{"request": "Remember this: our office is in Tartu.", "answer": "Noted."}]
    common = {"task": "chat", "system": "Be brief.", "examples": examples}
    sets = (common | {"episodes": each} for each in (first, later))
    settings = Settings(model={"max_tokens": 12})
    curriculum = load_curriculum(write_curriculum(tmp_path, *sets))
    experiment = Experiment(curriculum, settings, as_model(small_local_model), None)
    ((_, replayed),) = experiment.play("test", [Arm(SERVED_ARM, "marked", settings)], "answered")

    with patch.object(client.completions, "streamer", wraps=client.completions.streamer) as streamer:
        for turn in map(replayed.turns.get, replayed.script):
            messages = [each._asdict() for each in turn.messages]
            insight, prompt = send(client, messages[:-2], "same"), streamer.call_args.args[0]
            replayed_prompt = turn.question.prompt.preamble + turn.question.prompt.messages
            assert tuple(each[:2] for each in prompt.messages) == replayed_prompt
            assert insight["note"] == turn.question.note
            if turn.line.kind != "probe":
                send(client, messages, "same")
    notes = replayed.agent().memory.notes.values()
    assert [(it["request"], it["note"], it["retired"]) for it in listed(client, user="same")] == [
        (it.request, it.text, not it.is_active) for it in notes
    ]
    assert {it.is_active for it in notes} == {True, False}


def test_an_opening_message_that_is_sent_again_is_one_note(client):
    heard = [say(client, "retry", "By the way, the freeze starts on the 18th.") for _ in range(2)]
    assert ([it["learned"] for it in heard], len(listed(client, user="retry"))) == ([True, False], 1)


def test_it_learns_a_correction_and_a_complaint_displaces_nothing(client):
    replies = CORRECTION, "That's still wrong!", "Thanks"
    heard = [say(client, "ada", QUESTION, "It is rook.", reply) for reply in replies]
    assert [(it["reply_kind"], it["learned"]) for it in heard] == [
        ("correction", True),
        ("complaint", False),
        ("none", False),
    ]
    later = say(client, "ada", QUESTION)
    assert (later["note"], later["p_corrected"], later["reply_kind"]) == (CORRECTION, None, None)
    assert [(it["request"], it["note"], it["shared"]) for it in later["notes"]] == [
        (QUESTION, CORRECTION, False)
    ]


@pytest.mark.parametrize("answer", ["I do not know.", "Sorry, I have no access to your records."])
def test_a_fact_that_follows_a_shrug_is_learned(client, answer):
    assert say(client, answer, "Who runs our choir?", answer, "No, that's Imogen.")["learned"]
    assert not say(client, answer, "Who runs our gym?", answer, "Never mind, I'll ask someone.")["learned"]


def test_an_opening_statement_is_learned_whether_it_is_served_or_comes_as_history(client):
    told = "Remember this: the spare key is under the green pot."
    assert say(client, "one", told)["learned"]
    for _ in range(2):
        say(client, "other", told, "Noted.", "Thanks!")
    for user in ("one", "other"):
        assert [it["note"] for it in listed(client, user=user)] == [told]
        assert say(client, user, "Where is the spare key?")["note"] == told


def test_a_message_that_comes_back_without_its_clients_state_is_not_learned_again(client):
    state = "<editor_state>\nOpen: a.py\n</editor_state>\n"
    say(client, "editor", QUESTION, "It is rook.", state + CORRECTION)
    say(client, "editor", QUESTION, "It is rook.", CORRECTION, "Noted.", state + "Thanks!")
    assert [it["note"] for it in listed(client, user="editor")] == [CORRECTION]


def test_notes_are_recalled_when_a_reminder_or_a_tools_output_follows_the_request(client):
    say(client, "tools", QUESTION, "It is rook.", CORRECTION)
    for more in ([("system", "Be brief.")], [("assistant", None), ("tool", "no results")]):
        messages = [{"role": role, "content": text} for role, text in [("user", QUESTION), *more]]
        assert send(client, messages, "tools")["note"] == CORRECTION


def test_a_retired_note_stays_listed_with_what_retired_it(client):
    withdrawn = "Forget that, I was mistaken."
    say(client, "undo", QUESTION, "It is rook.", CORRECTION, "Noted.", withdrawn)
    (note,) = listed(client, user="undo")
    assert (note["note"], note["retired"], note["retired_by"]["note"]) == (CORRECTION, True, withdrawn)
    assert say(client, "undo", QUESTION)["note"] is None


def test_the_shared_memory_is_written_on_purpose_and_a_users_own_note_wins(client):
    asked, told = "Which floor is the canteen on?", "The canteen is on the fourth floor."
    written = client.post("/v1/memory", json={"shared": True, "request": asked, "note": told}).json()
    own = "No, the canteen moved to the sixth floor."
    say(client, "knows", asked, "The fourth.", own)
    assert [say(client, user, asked)["note"] for user in ("knows", "shared")] == [own, told]
    assert [it["note"] for it in listed(client, shared=True)] == [told]
    client.delete(f"/v1/memory/{written['id']}", params={"shared": True}).raise_for_status()
    assert say(client, "shared", asked)["note"] is None


def test_a_note_past_a_limit_is_refused_aloud(client):
    def write(note):
        return client.post("/v1/memory", json={"user": "full", "note": note, "standing": True})

    assert write("Always answer in French.").json()["standing"]
    refused = write("Never use emoji.")
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "memory_full")
    heard = say(client, "full", "Name a fish.", "Cod.", "From now on, always call me Captain.")
    assert not heard["learned"]
    assert "agent.standing" in heard["refused"]
    assert heard["note"] == "Always answer in French."


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"note": "x"}, "user"),
        ({"note": " ", "user": "u"}, "note"),
        ({"note": "x", "user": "u", "shared": True}, "shared"),
        ({"note": "x", "user": "u", "standng": True}, "standng"),
    ],
)
def test_a_bad_note(client, body, param):
    done = client.post("/v1/memory", json=body)
    assert (done.status_code, done.json()["error"]["param"]) == (400, param)


def test_forgetting_a_conversation_erases_its_notes_from_a_running_server(client):
    opening = say(client, "gone", "Remember this: my locker code is 4417.")
    say(client, "gone", QUESTION, "It is rook.", "Thanks!")
    corrected = say(client, "gone", QUESTION, "It is rook.", CORRECTION)  # an edit, so a new conversation
    for left, insight in ((1, opening), (0, corrected)):
        forget(client.home, "served", insight["conversation_id"])
        assert len(listed(client, user="gone")) == left
    assert say(client, "gone", QUESTION)["note"] is None

"""Users' files for the chat and facts benchmarks."""

import json

import pytest

from oczy.core.errors import OczyError
from oczy.core.resources import bundled
from oczy.experiment.cases import Chat, Fact, read_cases, read_facts

FACT = {"src": "Who built the Vesna?", "rephrase": "The Vesna is whose work?", "alt": "Orlo", "pred": "Kade"}
CHAT = {"teach": [["Where?", "There.", "No, here."]], "ask": "Where?", "want": "here"}


def saved(folder, text, encoding="utf-8"):
    (folder / "cases").write_bytes(text.encode(encoding))
    return folder / "cases"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        f"\n{json.dumps(FACT | {'loc': 'unused'})}\r\n\r\n",
        json.dumps([FACT], indent=2),
        f"My facts\n\nSrc;Rephrase;ALT;pred\n{';'.join(FACT.values())}\n;;;\n",
    ],
)
def test_facts_as_people_save_them(tmp_path, text, encoding):
    assert read_facts(saved(tmp_path, text, encoding)) == [Fact(**FACT)]


def test_a_fact_that_cannot_be_taught_is_skipped_aloud(tmp_path, capsys):
    rows = [FACT, FACT | {"src": "Empty?", "alt": ""}, FACT | {"src": "Did Orlo build it?"}]
    assert read_facts(saved(tmp_path, json.dumps(rows))) == [Fact(**FACT)]
    assert "skipped 2 of 3" in capsys.readouterr().err


def test_a_facts_wrong_answer_is_a_rival_unless_the_right_one_holds_it():
    assert not Fact(**FACT).rubric.passes("Orlo built it with Kade.")
    assert Fact(**FACT | {"alt": "New York", "pred": "York"}).rubric.passes("In New York.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no case"),
        ("hello", "not JSON, nor a table"),
        ("[3]", "record 1 .line 1.: a case should be an object"),
        (json.dumps([CHAT, CHAT | {"want": "("}]), "record 2 .line 1.: want: is no regular expression"),
        (json.dumps([CHAT | {"want": None}]), "needs want, avoid or recalls"),
        (json.dumps([CHAT | {"aviod": "x"}]), "aviod"),
        (json.dumps([CHAT])[:-1], "unfinished"),
    ],
)
def test_a_bad_file(tmp_path, text, message):
    with pytest.raises(OczyError, match=message):
        read_cases(saved(tmp_path, text), Chat)


@pytest.mark.parametrize(
    ("checks", "note", "answer", "passes"),
    [
        ({"recalls": "HERE"}, "No, here.", "Here!", True),
        ({"recalls": "here"}, None, "Here!", False),
        ({"recalls": False}, "Anything.", "Here!", False),
        ({"recalls": False}, None, "Here!", True),
        ({}, "Anything.", "Away.", False),
        ({"avoid": "away"}, None, "Here or away.", False),
    ],
)
def test_a_chat_case_checks_the_answer_and_the_note(checks, note, answer, passes):
    assert Chat(**CHAT | checks).passes(note, answer) == passes


def test_the_bundled_cases_load():
    assert len(read_cases(bundled("data") / "bench" / "chat.json", Chat)) == 208
    assert len(read_facts(bundled("data") / "bench" / "facts.jsonl")) == 120

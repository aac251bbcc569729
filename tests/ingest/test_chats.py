"""Lists of messages, and ChatGPT exports."""

import json
import zipfile

import pytest
from log_files import chat, table

from oczy.ingest.importing import import_logs

TEXTS = ("request", "answer", "reply")


def test_openai_messages(logs):
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "assistant", "content": "Welcome!"},
        {
            "role": "user",
            "content": [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {}}],
        },
        {"role": "user", "content": "and tell"},
        {"role": "assistant", "content": "Checking.", "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": {"temperature": 3}},
        {"role": "assistant", "content": "Cold.", "outcome": "Corrected", "ms": 40},
        {"role": "user", "content": "In Oslo"},
        {"role": "assistant"},
        {"role": "user", "content": "Well?"},
    ]
    logs.add([{"id": 5, "messages": messages, "tools": [], "team": "a"}])
    assert logs.turns("turn_id", *TEXTS, "outcome", "extra") == [
        ("5:0", "Look\n\nand tell", "Checking.\n\nCold.", "In Oslo", "corrected", '{"ms": 40, "team": "a"}'),
        ("5:1", "In Oslo", "", "Well?", None, '{"team": "a"}'),
    ]


def test_every_spelling_of_a_chat_gives_the_same_turns(logs):
    plain = chat("a", "b", "c")
    said = [
        ("system", "s"),
        ("Human", "a"),
        ("function_call", "{}"),
        ("observation", "1"),
        ("gpt", "b"),
        ("human", "c"),
    ]
    logs.add([plain])
    assert logs.turns(*TEXTS) == [("a", "b", "c")]
    for content in (
        json.dumps([{"conversations": [{"from": role, "value": text} for role, text in said]}]),
        json.dumps({"system": "s", "conversations": plain["messages"]}, indent=2),
        json.dumps(plain["messages"], indent=2),
        [plain["messages"], plain["messages"]],
        table([{"messages": json.dumps(plain["messages"])}]),
    ):
        other = logs.other()
        assert not other.add(content).rejected
        assert other.turns() == logs.turns()


def test_a_label_on_the_record_counts_only_for_a_single_turn(logs):
    report = logs.add([chat("a", "b", id=1, outcome=1), chat("a", "b", "c", "d", id=2, outcome=1)])
    assert logs.turns("outcome") == ["corrected", None, None]
    assert "put it on the assistant's messages" in report.notes[0]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"role": "assistant", "content": "a"}], "no message from the user"),
        ([{"role": "user", "content": "a"}], "no answer from the assistant"),
        ([{"role": "narrator", "content": "a"}], "message 1: unknown role 'narrator'"),
        ([{"role": "user", "content": "a"}, 3], "message 2: should be an object (got 3)"),
        ("hello", "'messages' should be a list (got 'hello')"),
    ],
)
def test_a_bad_chat_is_rejected_alone(logs, messages, cause):
    report = logs.add([chat("a", "b"), {"messages": messages}])
    assert (report.turns, [each[1:] for each in report.rejected]) == (1, [("line 2", cause)])


def export(conversation_id="x"):
    def node(parent, role, parts=None, kind="text", **fields):
        content = {"content_type": kind} | ({"parts": parts} if parts else {})
        return {"parent": parent, "message": {"author": {"role": role}, "content": content} | fields}

    cited = '\ue203In \ue200entity\ue202["city","Oslo",0]\ue201.\ue204\ue200cite\ue202turn0search1\ue201'
    nodes = {
        "root": {"message": None},
        "1": node("root", "user", kind="user_editable_context"),
        "2": node("1", "user", ["hidden"], metadata={"is_visually_hidden_from_conversation": True}),
        "3": node("2", "user", [{"asset_pointer": "file"}, "Where?"], "multimodal_text"),
        "fork": node("3", "assistant", ["An answer that was replaced"], create_time=1),
        "4": node("3", "assistant", kind="thoughts"),
        "5": node("4", "assistant", ["search()"], recipient="web"),
        "6": node("5", "tool", ["results"]),
        "7": node("6", "assistant", [cited], recipient="all", create_time=1772442000.5),
        "8": node("7", "user", [{"content_type": "audio_transcription", "text": "Draw it"}]),
        "9": node("8", "assistant", ["{}"], recipient="painter", create_time=1772442001),
    }
    return {"title": "Trip", "mapping": nodes, "current_node": "9", "conversation_id": conversation_id}


@pytest.mark.parametrize("current_node", ["9", None])
def test_a_chatgpt_conversation_is_the_branch_that_the_user_last_saw(logs, current_node):
    logs.add(json.dumps(export() | {"current_node": current_node}))
    assert logs.turns("turn_id", *TEXTS) == [
        ("x:-1", "Where?", "An answer that was replaced", None),
        ("x:0", "Where?", "In Oslo.", "Draw it"),
        ("x:1", "Draw it", "", None),
    ]


def test_a_chatgpt_turn_keeps_the_time_of_its_answer(logs):
    logs.add(json.dumps(export()))
    assert json.loads(logs.turns("turn_id", "extra")[1][1])["create_time"] == 1772442000.5


def test_a_broken_tree_is_rejected_alone(logs):
    looped = export("y")
    looped["mapping"]["root"]["parent"] = "9"
    report = logs.add(json.dumps([looped, export("z") | {"current_node": "gone"}, export()]))
    assert (report.turns, report.conversations) == (3, 1)
    assert ["loop" in report.rejected[0].cause, "'gone'" in report.rejected[1].cause] == [True, True]


def test_an_export_is_read_without_the_rest_of_the_account(logs):
    with zipfile.ZipFile(logs.folder / "export.zip", "w") as archive:
        archive.writestr("conversations-000.json", json.dumps([export("x")]))
        archive.writestr("conversations-001.json", json.dumps([export("y")]))
        for name in ("user.json", "message_feedback.json", "chat.html", "file-1-upload.csv"):
            archive.writestr(name, "{}")
        archive.extractall(logs.folder / "export")
    for path in ("export.zip", "export"):
        report = import_logs(logs.home, "d", [logs.folder / path])
        assert (report.conversations, report.rejected) == (2, ())

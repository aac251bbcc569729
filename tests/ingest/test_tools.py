"""Each tool's format. The files of fixtures/exports were written by the tools' SDKs; see record.py there."""

import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from log_files import at, chat, jsonl, table, workbook
from support import FIXTURES

from oczy.core.errors import OczyError

EXPORTS = FIXTURES / "exports"
TEXTS = ("request", "answer", "reply")
BINS = [
    ("Which day is bin collection?", "Monday.", "It moved to Thursday."),
    ("It moved to Thursday.", "Noted: Thursday.", "And glass?"),
    ("And glass?", "Every second Friday.", None),
]
EGGS = [
    ("How long do I boil an egg?", "Seven minutes.", "Café style, I mean \N{EN DASH} soft."),
    ("Café style, I mean \N{EN DASH} soft.", "Four minutes.", None),
]
RECORDED = [
    *("langfuse-ingestion.json", "langfuse-observations.json", "langfuse-otel.json", "langfuse-traces.json"),
    *("litellm-calls.jsonl", "litellm-spend.jsonl", "openinference.json", "otel-console.json"),
    *("otel-events.json", "otel-genai.json", "otel-openllmetry-old.json", "responses-calls.jsonl"),
]


def values_in(name):
    text, found = (EXPORTS / name).read_text(encoding="utf-8").strip(), []
    while text:
        value, end = json.JSONDecoder().raw_decode(text)
        found, text = [*found, value], text[end:].lstrip()
    first = found[0]
    return first if isinstance(first, list) else first.get("data") or found


def as_cells(records):
    def cell(value):
        return json.dumps(value) if isinstance(value, list | dict) else value

    names = dict.fromkeys(name for record in records for name in record)
    return [{name: cell(record.get(name)) for name in names} for record in records]


def as_workbook(records):
    rows = as_cells(records)
    return workbook(Export=[list(rows[0]), *(list(each.values()) for each in rows)])


SAVED = {
    "windows": lambda records: json.dumps(records, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "backwards": lambda records: "\ufeff" + jsonl(records[::-1]),
    "csv": lambda records: "Export\r\n\r\n" + table(as_cells(records), delimiter=";", lineterminator="\r\n"),
    "workbook": as_workbook,
}


@pytest.mark.parametrize("name", RECORDED)
def test_what_an_sdk_recorded_comes_back_as_it_was_said(logs, name):
    report = logs.add((EXPORTS / name).read_bytes())
    assert logs.turns(*TEXTS) in (BINS + EGGS, EGGS + BINS)
    assert (report.conversations, report.rejected) == (2, ())
    if "observations" not in name:  # which name no session
        assert logs.turns("conversation_id") == ["s1"] * 3 + ["s2"] * 2
    again = logs.add(*([each] for each in values_in(name)[::-1]))
    assert (again.turns, again.added, again.updated) == (5, 0, 0)


@pytest.mark.parametrize("how", ["windows", "backwards", "csv"])
@pytest.mark.parametrize("name", RECORDED)
def test_a_recording_however_it_is_saved(logs, name, how):
    records = values_in(name)
    records = [event for each in records for event in each["batch"]] if "ingestion" in name else records
    assert not logs.add(SAVED[how](records)).rejected
    assert sorted(logs.turns(*TEXTS)) == sorted(BINS + EGGS)


def test_langchains_three_ways_to_write_a_message(logs):
    logs.add((EXPORTS / "langchain-messages.jsonl").read_bytes())
    assert logs.turns(*TEXTS) == BINS * 3


def test_scores_in_a_file_of_their_own_label_their_trace(logs):
    logs.add(*((EXPORTS / f"langfuse-{each}.json").read_bytes() for each in ("scores", "otel")))
    assert logs.turns("outcome") == ["corrected", None, None, None, None]


def test_a_log_without_its_texts_says_so(logs):
    with pytest.raises(OczyError, match="the logger left the text out"):
        logs.add((EXPORTS / "litellm-redacted.jsonl").read_bytes())
    with pytest.raises(OczyError, match="is the capture of content on"):
        logs.add([each for each in values_in("otel-events.json") if "resourceSpans" in each])
    with pytest.raises(OczyError, match="store_prompts_in_spend_logs"):
        logs.add([each | {"proxy_server_request": "{}"} for each in values_in("litellm-spend.jsonl")])


# A tree: id, parent, role, text. The user regenerated S, and edited e.
TREE = [
    ("1", None, "user", "q"),
    ("2", "1", "assistant", "S"),
    ("3", "1", "assistant", "C"),
    ("4", "3", "user", "e"),
    ("5", "4", "assistant", "x"),
    ("6", "3", "user", "t"),
    ("7", "6", "assistant", "w"),
]
ZEROS = "00000000-0000-4000-8000-000000000000"


def open_webui():
    details = '<details type="reasoning">A guess.</details>\n'
    nodes = {
        id: {"parentId": parent, "role": role, "content": details * (role != "user") + text}
        | {"annotation": {"rating": -1} if text == "S" else {}}
        for id, parent, role, text in TREE[::-1]
    }
    return [{"id": "c", "title": "T", "chat": {"history": {"currentId": "7", "messages": nodes}}}]


def librechat_messages():
    return [
        {"conversationId": "c", "messageId": id, "parentMessageId": parent or ZEROS, "sender": "Aide"}
        | {"isCreatedByUser": role == "user", "text": "", "createdAt": at(int(id))}
        | {"content": [{"type": "think", "think": "A guess."}, {"type": "text", "text": text}]}
        | {"feedback": {"rating": "thumbsDown"} if text == "S" else None}
        for id, parent, role, text in TREE
    ]


def librechat_tree():
    def below(parent):
        own = (each for each in librechat_messages() if each["parentMessageId"] == parent)
        return [each | {"children": below(each["messageId"])} for each in own]

    return [{"conversationId": "c", "title": "T", "messagesTree": below(ZEROS)}]


def claude():
    messages = [
        {"uuid": id, "parent_message_uuid": parent or ZEROS, "sender": role.replace("user", "human")}
        | {"text": f"A guess. {text}", "content": [{"type": "thinking"}, {"type": "text", "text": text}]}
        for id, parent, role, text in TREE
    ]
    return [{"uuid": "c", "name": "T", "chat_messages": messages}]


def database():
    names = ("message_id", "parent_id", "sender", "body")
    return [{"chat_id": "c", "created": at(int(it[0]))} | dict(zip(names, it, strict=True)) for it in TREE]


def librechat_list():
    return [{"conversationId": "c", "messages": librechat_messages()[::-1]}]


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(
    "export", [open_webui, librechat_messages, librechat_tree, librechat_list, claude, database]
)
def test_a_tree_is_the_branch_seen_last_with_its_regenerated_answers(logs, export, how):
    report = logs.add(SAVED[how](export()))
    assert logs.turns("turn_id", *TEXTS) == [("c:-1", *"qS", None), ("c:0", *"qCt"), ("c:1", *"tw", None)]
    assert any("left out 1 request" in note for note in report.notes)
    assert logs.turns("outcome") == [None if export in (claude, database) else "corrected", None, None]


def event(number, kind, content, **fields):
    own = {"type": kind, "sessionId": "c", "uuid": f"u{number}", "timestamp": at(number)}
    parent = {"parentUuid": f"u{number - 1}" if number else None}
    return own | parent | {"message": {"role": kind, "content": content}} | fields


def claude_code():
    return [
        {"type": "summary", "summary": "Bins", "leafUuid": "u9"},
        {"type": "file-history-snapshot", "snapshot": {}},
        event(0, "user", "Caveat: local commands follow.", isMeta=True),
        event(1, "user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
        event(2, "user", "a"),
        event(3, "assistant", [{"type": "thinking", "thinking": "A guess."}, {"type": "tool_use"}]),
        event(20, "user", "Search the tree", isSidechain=True),
        event(4, "user", [{"type": "tool_result", "content": "42"}]),
        event(5, "assistant", [{"type": "text", "text": "b"}]),
        event(6, "system", None, parentUuid=None, logicalParentUuid="u5"),
        event(7, "user", "This is a summary so far.", isCompactSummary=True),
        event(8, "user", "c"),
        event(9, "assistant", "API Error", isApiErrorMessage=True),
        event(10, "user", "c"),
        event(11, "progress", None, data={"type": "hook_progress"}),
        event(12, "assistant", "d"),
        event(13, "user", "<command-name>/exit</command-name>", parentUuid="u5"),
    ]


def codex():
    def message(role, text):
        return "response_item", {
            "type": "message",
            "role": role,
            "content": [{"type": "input_text", "text": text}],
        }

    events = [
        ("session_meta", {"id": "c"}),
        message("developer", "Be careful."),
        message("user", "<environment_context>.</environment_context>"),
        message("user", "a"),
        message("user", "<skill>\n<name>deploy</name>\n</skill>"),
        ("event_msg", {"type": "user_message", "message": "a"}),
        ("response_item", {"type": "reasoning", "summary": []}),
        ("response_item", {"type": "custom_tool_call_output", "output": "42"}),
        *(message(*each) for each in (("assistant", "b"), ("user", "c"), ("assistant", "d"))),
    ]
    return [{"timestamp": at(n), "type": kind, "payload": own} for n, (kind, own) in enumerate(events)]


def wildchat():
    return [{"conversation_hash": "c", "turn": 2, "conversation": chat(*"abcd")["messages"]}]


def responses_items():
    a, b, c, d = chat(*"abcd")["messages"]
    return [
        {"id": "c", "model": "m", "input": [a, {"type": "reasoning"}, {"type": "web_search_call"}, b, c, d]}
    ]


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("export", [claude_code, codex, wildchat, responses_items])
def test_a_transcript_is_what_the_user_and_the_assistant_said(logs, export, how):
    assert not logs.add(SAVED[how](export())).rejected
    assert logs.turns("turn_id", *TEXTS) == [("c:0", *"abc"), ("c:1", *"cd", None)]


def test_what_the_user_types_while_claude_code_works(logs):
    refusal = "The user doesn't want to proceed with this tool use. To tell you how, the user said:\nc"
    logs.add(
        [
            event(0, "user", "a"),
            event(1, "assistant", "b"),
            event(2, "user", [{"type": "tool_result", "content": refusal}]),
            event(3, "assistant", "d"),
            event(4, "attachment", None, attachment={"type": "queued_command", "prompt": "e"}),
            event(5, "assistant", "f", sessionId="resumed"),
        ]
    )
    assert logs.conversations() == [list("ace")]


def test_codex_transcripts_that_were_joined(logs):
    starts = ({"id": "two"}, {"id": "helper", "source": {"subagent": "review"}})
    logs.add([*codex(), *(it for start in starts for it in [codex()[0] | {"payload": start}, *codex()[1:]])])
    assert logs.turns("turn_id") == ["c:0", "c:1", "two:0", "two:1"]


def test_a_later_export_in_which_the_user_has_turned_back(logs):
    (whole,) = open_webui()
    history = whole["chat"]["history"]
    history["messages"] = {key: history["messages"][key] for key in "123"}
    for current in "32":
        history["currentId"] = current
        logs.add([whole])
    assert logs.turns("turn_id", "answer")[-1] == ("c:0", "S")
    assert len(logs.turns()) == 2


def test_open_webuis_feedback_its_shared_copies_and_its_errors(logs):
    (whole,) = open_webui()
    whole["chat"]["history"]["messages"]["7"] |= {"content": "", "error": {"content": "500"}}
    feedback = {"id": "f", "data": {"rating": 1}, "meta": {"message_id": "3"}, "snapshot": {"chat": whole}}
    logs.add([feedback, whole | {"id": "copy", "user_id": "shared-c"}])
    assert logs.turns("turn_id", "reply", "outcome") == [
        ("c:-1", None, "corrected"),
        ("c:0", "t", "accepted"),
    ]


def test_wildchat_as_parquet(logs):
    pq.write_table(pa.Table.from_pylist(wildchat()), file := io.BytesIO())
    assert logs.add(file.getvalue()).turns == 2


@pytest.mark.parametrize(
    "column", ["type=summary", "record_type=chat", "trace_id=1", "project_id=1", "title=T"]
)
def test_a_column_that_a_tool_has_too_does_not_hide_a_table(logs, column):
    rows = [{"id": 1, "timestamp": at(0), "prompt": "a", "response": "b"} | dict([re.split("=", column)])]
    assert logs.add(rows).formats[0].format == "table of turns"

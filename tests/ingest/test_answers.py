"""What is a request or an answer, and which of two answers the reply is to."""

import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import call, chat, row, said, table

from oczy.core.errors import OczyError
from oczy.core.spoken import answer_in, request_in
from oczy.ingest.sheet import read_sheet, write_sheet

TEXTS = ("request", "answer", "reply")


@pytest.mark.parametrize(
    "text",
    [
        "<think>A guess.</think>\n\nMonday.",
        " <THINKING>\n```\nA guess.\n</THINKING>Monday.",
        "A guess.\n</think>\nMonday.",
        '<details type="reasoning" done="true"><summary>Thought</summary>> A guess.</details>\nMonday.',
        '<think></think><details type="tool_calls">42</details>Monday.',
        "A guess.</think>Monday.",
        "analysisA guess.assistantfinalMonday.",
        "<antThinking>A guess.</antThinking>\nMonday.",
        'Monday.\n<details type="reasoning" done="false">A guess',
        "[THINK]A guess.[/THINK]Monday.",
        ":::thinking\nA guess.\n:::\nMonday.",
        "<|channel|>analysis<|message|>A guess.<|end|><|channel|>final<|message|>Monday.<|return|>",
        'Monday.\n<tool_call>{"name": "f"}</tool_call>',
    ],
)
def test_reasoning_is_no_answer(text):
    assert answer_in(text) == "Monday."


@pytest.mark.parametrize(
    "text",
    [
        "<environment_context>\n<cwd>/a</cwd>\n</environment_context>\nFix it",
        "Fix it <system-reminder>Be brief.</system-reminder>",
        "<ide_opened_file>a.py</ide_opened_file><ide_selection>x</ide_selection>Fix it",
        "# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\nTabs.\n</INSTRUCTIONS>\nFix it",
        "# Context from my IDE setup:\n\n## Open tabs\n\n## My request for Codex:\nFix it",
        "<user_info>Linux</user_info>\n<user_query>\nFix it\n</user_query>",
        "### Task:\nUse the context.\n<context>x</context>\n<user_query>Fix it</user_query>",
        "[Request interrupted by user for tool use]\nFix it",
    ],
)
def test_injected_text_is_no_request(text):
    assert request_in(text) == "Fix it"


@pytest.mark.parametrize(
    "text",
    [
        "R1 writes <think>its reasoning</think> first.",
        "Strip `<think>` and\n`</think>`",
        "```xml\n<think>a</think>\n<system-reminder>b</system-reminder>\n```",
        "<details><summary>More</summary>Text</details>",
        "<build_config>\n<a/>\n</build_config>\nWhy does this fail?",
        "What does <system-reminder> mean?",
    ],
)
def test_talk_about_tags_and_the_users_own_stay(text):
    assert answer_in(text) == request_in(text) == text


@given(st.lists(st.sampled_from(["<think>", "</think>", "<system-reminder>", "`", "```", "\n", "a", " "])))
def test_cutting_adds_nothing(pieces):
    for cut in (answer_in, request_in):
        whole = iter("".join(pieces))
        assert all(char in whole for char in "".join(cut("".join(pieces)).split()))


@pytest.mark.parametrize(
    "content",
    [
        [{"text": "A guess.", "thought": True}, {"text": "b"}],
        [{"type": "thinking", "thinking": "A guess."}, {"type": "text", "text": "b"}],
        [{"type": "reasoning", "content": "A guess."}, {"type": "Text", "content": "b"}],
        [{"reasoningContent": {"reasoningText": {"text": "A guess."}}}, {"text": "b"}],
        "<think>A guess.</think>b",
    ],
)
def test_reasoning_in_a_part_of_its_own_in_any_shape(logs, content):
    rows = table(
        [said("user", "a", 3), said("model", content if content[0] == "<" else json.dumps(content), 3)]
    )
    logs.add([chat("a", content, id=1), call("a", content, session_id=2)], rows)
    assert logs.turns("request", "answer") == [("a", "b")] * 3


@pytest.mark.parametrize(
    "result",
    [
        [
            {"type": "tool_result", "content": "42"},
            {"type": "text", "text": "<system-reminder>.</system-reminder>"},
        ],
        [{"functionResponse": {"name": "f"}}],
        [{"type": "tool_call_response", "response": "42"}],
        "<tool_response>42</tool_response>",
    ],
)
def test_a_tools_result_in_the_users_name_is_no_request(logs, result):
    logs.add([chat("a", "Looking.", result, "b", "c")])
    assert logs.turns(*TEXTS) == [("a", "Looking.\n\nb", "c")]


def test_a_slash_command_is_a_request_if_the_model_answers_it(logs):
    command = "<command-name>/{}</command-name>\n<command-args>{}</command-args>".format
    messages = chat("a", "b", command("review", "the bug"), "c", command("cost", ""))["messages"]
    logs.add([{"messages": [*messages, *chat("d", "e")["messages"]]}])
    assert logs.turns("request", "answer") == [("a", "b"), ("/review the bug", "c"), ("d", "e")]


def test_a_citation_does_not_break_its_sentence(logs):
    logs.add([chat("a", [{"text": "It is "}, {"text": "Monday", "citations": [{}]}, {"text": "."}])])
    assert logs.turns("answer") == ["It is Monday."]


def test_a_record_with_no_text_is_never_an_empty_turn(logs):
    picture = [{"type": "hologram"}]
    with pytest.raises(OczyError, match="no text in its messages"):
        logs.add([chat(picture, picture, "", "")])
    logs.add([chat("a", "b", picture, picture, "c", "d")])
    assert logs.turns("position", *TEXTS) == [(0, "a", "b", None), (2, "c", "d", None)]


REGENERATED = [("q", "S", None), ("q", "C", "t"), ("t", "w", None)]


def test_a_regenerated_row(logs):
    rows = [row("", position=at, request=q, answer=a) for at, q, a in ((0, *"qS"), (0, *"qC"), (1, *"tw"))]
    for _ in range(2):
        assert logs.add(table(rows)).regenerated == 1
        assert logs.turns(*TEXTS) == REGENERATED
    assert logs.turns("turn_id", "position", "extra")[0] == ("c:-1", 0, '{"regenerated":true}')


@pytest.mark.parametrize(
    "content",
    [
        "session,turn,prompt,response\nc,1,q,S\nc,1,q,C\nc,2,t,w\n",
        "session,position,role,content\nc,0,user,q\nc,1,ai,S\nc,1,ai,C\nc,2,user,t\nc,3,ai,w\n",
        "session,id,parent_id,role,text\nc,1,,user,q\nc,2,1.0,ai,S\nc,3,1.0,ai,C\nc,4,3.0,user,t\nc,5,4.0,ai,w\n",
    ],
    ids=["turn", "position", "parent"],
)
def test_two_answers_in_one_place_of_a_table(logs, content):
    logs.add(content)
    assert logs.turns(*TEXTS) == REGENERATED


def test_a_second_try_in_a_claude_export_that_names_no_parents(logs):
    senders = ("human", "assistant", "assistant", "human", "assistant")
    messages = [{"uuid": text, "sender": it, "text": text} for it, text in zip(senders, "qSCtw", strict=True)]
    logs.add([{"uuid": "c", "chat_messages": messages}])
    assert logs.turns(*TEXTS) == REGENERATED


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("order", list(permutations(["qS", "qC", "qCtw"])), ids="-".join)
def test_the_answer_that_the_user_went_on_from_stays_whichever_comes_first(logs, order, together):
    records = [chat(*texts, id="c") for texts in order]
    for batch in [records] if together else [[each] for each in records]:
        logs.add(batch)
    assert logs.turns(*TEXTS) == REGENERATED
    again = logs.add(records)
    assert (again.added, again.updated, logs.turns(*TEXTS)) == (0, 0, REGENERATED)


def test_no_turn_is_lost_when_the_user_goes_back_and_forth(logs):
    for texts in ("abqSno", "abqCtw", "abqSno"):
        logs.add([chat(*texts, id="c")])
    assert [(it.answer, it.reply) for it in logs.turns() if it.is_regenerated] == [("S", "n"), ("o", None)]
    logs.add([chat(*"abqSnoxy", id="c")])
    assert [it.answer for it in logs.turns() if not it.is_regenerated] == list("bSoy")
    assert len(logs.turns()) == 6


def test_a_label_stays_with_the_answer_that_it_was_given_to(logs):
    logs.add([chat(*"qS", id="c")])
    sheet = logs.folder / "sheet.csv"
    with logs.open() as dataset:
        write_sheet(dataset, sheet, {}, random=1, uncertain=0)
    logs.add([chat(*"qCtw", id="c")])
    sheet.write_text(sheet.read_text().replace('"S","",""', '"S","","corrected"'))
    with logs.open() as dataset:
        read_sheet(dataset, sheet)
        assert list(dataset.sampled_pools()) == ["c:-1"]
    assert logs.turns("answer", "outcome") == [("S", "corrected"), ("C", None), ("w", None)]
    with logs.open() as dataset:
        assert dataset.forget("c") == 3

"""A conversation comes back the same in any shape, however its records are ordered, split and repeated."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import Logs, at, call, chat, jsonl, row, said, table

from oczy.core.errors import OczyError


def history(number, talk, turn):
    return [text for word in talk[: turn + 1] for text in (f"{word}?", f"{word}.")]


def spans(number, talk, turn):
    *sent, answer = chat(*history(number, talk, turn))["messages"]
    ids = {"trace_id": f"t{number}-{turn}", "start_time": at(turn)}
    attributes = {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps([answer])}
    return [
        ids | {"span_id": "root", "attributes": {"session.id": f"c{number}"}},
        ids | {"span_id": "model", "attributes": attributes},
    ]


# Each gives the records of one turn.
SHAPES = {
    "conversations": lambda n, talk, turn: [chat(*history(n, talk, turn), id=f"c{n}")],
    "turns by time": lambda n, talk, turn: [row(talk[turn], f"c{n}", created_at=at(turn))],
    "turns by position": lambda n, talk, turn: [row(talk[turn], f"c{n}", position=turn)],
    "turns by number": lambda n, talk, turn: [row(talk[turn], f"c{n}", turn=turn + 1)],
    "messages": lambda n, talk, turn: [
        said("user", f"{talk[turn]}?", f"c{n}", sent_at=at(turn)),
        said("assistant", f"{talk[turn]}.", f"c{n}", sent_at=at(turn, 5)),
    ],
    "messages that share a time": lambda n, talk, turn: [
        said("user", f"{talk[turn]}?", f"c{n}", sent_at=at(turn)),
        said("assistant", f"{talk[turn]}.", f"c{n}", sent_at=at(turn)),
    ],
    "calls": lambda n, talk, turn: [call(*history(n, talk, turn), session_id=f"c{n}", time=at(turn))],
    "calls with no time": lambda n, talk, turn: [call(*history(n, talk, turn), session_id=f"c{n}")],
    "spans": spans,
    "traces": lambda n, talk, turn: [
        {"id": f"t{n}-{turn}", "timestamp": at(turn), "projectId": "p", "sessionId": f"c{n}"}
        | {"input": f"{talk[turn]}?", "output": f"{talk[turn]}."}
    ],
}
# Three words only, so that conversations often repeat themselves and each other.
TALKS = st.lists(st.text("abc", min_size=1, max_size=5), min_size=1, max_size=3)


def records(shape, talks):
    return [
        each for n, talk in enumerate(talks) for turn in range(len(talk)) for each in shape(n, talk, turn)
    ]


def split(data, shuffled):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(shuffled)), max_size=2)))
    parts = [shuffled[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return [data.draw(st.sampled_from([jsonl, json.dumps]))(part) for part in parts if part]


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=25)
@given(talks=TALKS, data=st.data())
def test_any_shape_shuffled_split_and_imported_twice(tmp_path_factory, shape, talks, data):
    own = records(SHAPES[shape], talks)
    again = data.draw(st.lists(st.sampled_from(own), max_size=2))
    files = split(data, data.draw(st.permutations(own + again)))
    logs = Logs(tmp_path_factory.mktemp("assembly"))
    first, second = logs.add(*files), logs.add(*files[::-1])
    assert logs.turns("turn_id", "request", "answer", "reply") == [
        (f"c{n}:{turn}", f"{word}?", f"{word}.", f"{talk[turn + 1]}?" if talk[turn + 1 :] else None)
        for n, talk in enumerate(talks)
        for turn, word in enumerate(talk)
    ]
    assert (first.rejected, second.rejected, second.added, second.updated) == ((), (), 0, 0)


@settings(max_examples=40)
@given(talks=TALKS, data=st.data())
def test_calls_with_no_id_are_the_conversations_that_no_other_extends(tmp_path_factory, talks, data):
    own = records(lambda n, talk, turn: [call(*history(n, talk, turn))], talks)
    files = split(data, data.draw(st.permutations(own)))
    logs = Logs(tmp_path_factory.mktemp("assembly"))
    logs.add(*files)
    longest = {talk for talk in talks if not any(other != talk and other.startswith(talk) for other in talks)}
    assert sorted(logs.conversations()) == sorted([f"{word}?" for word in talk] for talk in longest)
    assert logs.add(*files).added == 0


@pytest.mark.parametrize(
    "shape",
    ["turns by time", "turns by position", "turns by number", "messages", "calls", "conversations", "traces"],
)
@settings(max_examples=10)
@given(order=st.permutations(range(4)))
def test_one_import_for_each_turn_in_any_order(tmp_path_factory, shape, order):
    logs = Logs(tmp_path_factory.mktemp("assembly"))
    for turn in order:
        assert not logs.add(SHAPES[shape](0, "abcd", turn)).rejected
    assert logs.turns("position", "request") == [(0, "a?"), (1, "b?"), (2, "c?"), (3, "d?")]


def test_a_turn_that_two_imports_hold_half_each(logs):
    parts = [[("user", "a?"), ("assistant", "a."), ("user", "b?")], [("assistant", "b.")], [("user", "No")]]
    files = [[said(*each) for each in part] for part in parts]
    for file in files * 2:
        logs.add(file)
    assert logs.turns("request", "answer", "reply") == [("a?", "a.", "b?"), ("b?", "b.", "No")]


def test_an_answer_whose_request_is_missing_is_named(logs):
    report = logs.add([said("assistant", "a."), said("user", "b?"), said("assistant", "b.")])
    assert "before any request in 1 conversation" in report.notes[0]


def test_files_of_messages_with_no_times_follow_each_other_and_may_overlap(logs):
    messages = [said(each["role"], each["content"]) for each in chat(*"abcdef")["messages"]]
    logs.add(messages[:3], messages[1:5], messages[5:], messages)
    assert logs.turns("request", "answer") == [("a", "b"), ("c", "d"), ("e", "f")]


@pytest.mark.parametrize("save", [jsonl, table, json.dumps, lambda rows: json.dumps({"data": rows})])
def test_messages_are_grouped_by_their_id_however_they_are_saved(logs, save):
    rows = [said("user", "a", 1), said("user", "x", 2), said("Bot", "b", 1), said("assistant", "y", 2)]
    logs.add(save(rows))
    assert logs.turns("turn_id", "request", "answer") == [("1:0", "a", "b"), ("2:0", "x", "y")]


@pytest.mark.parametrize(
    ("script", "turns"),
    [
        ("0:00 Q, 0:01 a, 0:09 b, 0:09 R", [("Q", "a\n\nb")]),
        ("0 Q, 0 a, 1 b, 1 R, 2 c", [("Q", "a\n\nb"), ("R", "c")]),
        ("0:00 a, 0:00 Q, 0:05 R, 0:09 b", [("Q\n\nR", "b")]),
        ("1 Q, 1 a, 1 Q, 2 b", [("Q", "a"), ("Q", "b")]),
        ("0:00 Q, 0:02 a, 0:30 b, 0:30 R, 1:00 S, 1:02 c", [("Q", "a"), ("R", "b"), ("S", "c")]),
    ],
)
def test_messages_with_one_time(logs, script, turns):
    """The user's are in capitals, each after its minute and second."""
    lines = map(str.split, script.split(", "))
    logs.add(
        [said("user" if it.isupper() else "ai", it, time=f"2026-03-01 10:0{time}") for time, it in lines]
    )
    assert logs.turns("request", "answer") == turns


def test_messages_with_no_time_follow_their_ids_and_come_once(logs):
    messages = [said(it["role"], it["content"], id=at) for at, it in enumerate(chat(*"abcd")["messages"])]
    logs.add(table([messages[3], messages[0], messages[1]]), table([messages[2], messages[1]]))
    assert logs.turns("request", "answer") == [("a", "b"), ("c", "d")]


def test_a_turn_that_is_said_again_later_is_new_unless_a_time_zone_explains_it(logs):
    logs.add([row("a", time=at(0)), row("b", time=at(1))])
    assert logs.add([row("a", time="2026-03-01T12:00:00Z")]).added == 0
    assert logs.add([row("a", time=at(7))]).added == 1


@pytest.mark.parametrize(
    "content",
    [
        [{"session_id": "c1", "turns": [{"user": "a", "bot": "b"}, {"user": "c", "bot": "d"}]}],
        [{"c1": chat(*"abcd")["messages"], "c2": chat(*"xy")["messages"]}],
        [{f"c{number}": chat(*"abcd") for number in range(1, 5)}],
        [
            {
                "chat_id": {"0": "c1", "1": "c1"},
                "prompt": {"0": "a", "1": "c"},
                "response": {"0": "b", "1": "d"},
            }
        ],
        [
            {
                "id": "c1",
                "messages": [it | {"time": at(n)} for n, it in enumerate(chat(*"abcd")["messages"])][::-1],
            }
        ],
        [{"SessionId": "c1", "History": json.dumps(each)} for each in chat(*"abcd")["messages"]],
        "chat_id,is_bot,text\nc1,0,a\nc1,1,b\nc1,0,c\nc1,1,d\n",
        "chat_id,role,text,input,output\nc1,user,a,1,0\nc1,ai,b,1,2\nc1,user,c,3,0\nc1,ai,d,3,4\n",
    ],
    ids=[
        "nested turns",
        "by id",
        "objects by id",
        "by column",
        "newest first",
        "message in a cell",
        "flag",
        "token counts",
    ],
)
def test_other_ways_to_hold_a_conversation(logs, content):
    logs.add(content)
    assert logs.turns("turn_id", "request", "answer")[:2] == [("c1:0", "a", "b"), ("c1:1", "c", "d")]


def test_a_rejected_message_does_not_join_its_neighbours(logs):
    roles = ["user", "assistant", "user", "narrator", "user", "assistant"]
    report = logs.add([said(role, text) for role, text in zip(roles, "abcdef", strict=True)])
    assert logs.turns("position", "request", "answer", "reply") == [(0, "a", "b", None), (2, "e", "f", None)]
    assert [each.place for each in report.rejected] == ["line 4"]


def test_messages_with_no_id_are_one_conversation_unless_a_column_groups_them(logs):
    messages = chat(*"abcd")["messages"]
    assert "read as one" in logs.add(table(messages)).notes[0]
    tickets = table([each | {"ticket": at // 2} for at, each in enumerate(messages)])
    with pytest.raises(OczyError, match="--column conversation_id='ticket'"):
        logs.add(tickets)
    assert logs.add(tickets, conversation_id="ticket").conversations == 2


def test_a_watched_folder_joins_a_conversation_from_its_files(logs):
    logs.write([said("assistant", "b", time=at(1))], "inbox/1.jsonl")
    logs.write([said("user", "a", time=at(0))], "inbox/2.jsonl")
    assert (logs.watch().turns, logs.watch().files) == (1, 0)

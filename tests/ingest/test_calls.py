"""Model calls, which repeat the history."""

import json
import uuid

import pytest
from log_files import at, call, chat, table

from oczy.core.errors import OczyError

TEXTS = ("request", "answer", "reply")
NAMED_OR_NOT = pytest.mark.parametrize("ids", [{}, {"session_id": "s"}], ids=["no id", "session"])


def timed(calls, **fields):
    return [each | fields | {"timestamp": at(0, seconds)} for seconds, each in enumerate(calls)]


def with_system(prompt, record):
    return record | {"messages": [{"role": "system", "content": prompt}, *record["messages"]]}


@NAMED_OR_NOT
def test_a_tool_loop_and_a_failed_call_are_one_turn(logs, ids):
    working = {"role": "assistant", "content": "Looking.", "tool_calls": [{"id": "1"}]}
    asked = chat("a", "b", "c")["messages"]
    calls = [
        call("a", "b"),
        {"messages": asked, "response": {}},
        {"messages": asked, "response": {"choices": [{"message": working}]}},
        call("d") | {"messages": [*asked, working, {"role": "tool", "content": "42"}]},
        call(*"abcdef"),
        {"messages": chat(*"abcdefg")["messages"], "response": None},
    ]
    logs.add(timed(calls, **ids))
    assert logs.turns(*TEXTS) == [("a", "b", "c"), ("c", "Looking.\n\nd", "e"), ("e", "f", "g")]


@NAMED_OR_NOT
@pytest.mark.parametrize("window", [1, 2])
def test_a_history_that_has_lost_its_start(logs, ids, window):
    texts = "abcdefghij"
    logs.add(timed([call(*texts[max(0, end - 2 - 2 * window) : end]) for end in range(2, 11, 2)], **ids))
    assert logs.conversations() == [list("acegi")]


@NAMED_OR_NOT
def test_a_template_around_the_last_request_gives_way_to_the_users_words(logs, ids):
    logs.add(timed([call("Use this: ... Q: one", "b"), call("one", "b", "Use this: ... Q: two", "d")], **ids))
    assert logs.conversations() == [["one", "Use this: ... Q: two"]]


@NAMED_OR_NOT
@pytest.mark.parametrize("before", ["", "ab"])
def test_a_regenerated_answer(logs, ids, before):
    calls = [call(*texts) for texts in (before, f"{before}qS", f"{before}qC", f"{before}qCtw") if texts]
    logs.add(timed(calls, **ids))
    assert logs.turns(*TEXTS)[-3:] == [("q", "S", None), ("q", "C", "t"), ("t", "w", None)]
    assert [turn.answer for turn in logs.turns() if turn.is_regenerated] == ["S"]


@pytest.mark.parametrize("ends", ["", "xy"])
def test_two_people_who_open_alike_are_two_conversations(logs, ends):
    calls = [call("Hi", "A"), call("Hi", "B")]
    calls += [call("Hi", answer, end, ".") for answer, end in zip("AB", ends, strict=False)]
    report = logs.add(timed(calls))
    assert (report.conversations, report.regenerated) == (2, 0)


def test_a_call_on_the_side_is_no_reply(logs):
    title = with_system("Write a title.", call("a b", "Title"))
    chore = call("### Task:\nSuggest tags.\n<chat_history>\na\n</chat_history>", "{}")
    report = logs.add(timed([call(*"ab"), title, chore, call(*"abcd")], session_id="s"))
    assert logs.conversations() == [["a", "c"]]
    assert "left out 2 model calls that the client made" in report.notes[0]


@NAMED_OR_NOT
@pytest.mark.parametrize("chore", ["Rephrase the question.", "Classify the topic."])
def test_the_users_request_put_to_the_model_for_another_purpose_is_no_regeneration(logs, ids, chore):
    turns = [
        (with_system(chore, call(*texts[:-1], "x")), with_system("Help.", call(*texts)))
        for texts in ("ab", "abcd")
    ]
    logs.add(timed([each for pair in turns for each in pair], **ids))
    assert logs.turns(*TEXTS) == [("a", "b", "c"), ("c", "d", None)]


@NAMED_OR_NOT
@pytest.mark.parametrize(
    ("given", "shown"), [('{"answer": "b", "sources": []}', "b"), ("b", "b\nSources: 1")]
)
@pytest.mark.parametrize("together", [True, False])
def test_a_history_that_has_an_answer_as_the_client_showed_it(logs, ids, given, shown, together):
    calls = timed([call("a", given), call("a", shown, "c", "d")], **ids)
    for batch in [calls] if together or not ids else [calls[:1], calls[1:]]:
        logs.add(batch)
    assert logs.turns(*TEXTS) == [("a", given, "c"), ("c", "d", None)]


@NAMED_OR_NOT
def test_examples_in_the_prompt_are_no_turns(logs, ids):
    logs.add(timed([call("Example?", "Example.", word, "ok") for word in "abc"], **ids))
    assert sorted(logs.turns("request")) == list("abc")


def test_chats_that_share_their_first_two_requests_are_not_one(logs):
    chats = [(call("Hi", "Hello"), call("Hi", "Hello", "Track it", f"Parcel {n}")) for n in range(3)]
    report = logs.add(
        [each | {"timestamp": at(15 * n, s)} for n, own in enumerate(chats) for s, each in enumerate(own)]
    )
    assert (report.conversations, report.regenerated) == (3, 0)


def test_two_chats_of_one_session_that_open_alike_are_both_kept(logs):
    logs.add(timed([call(*"ab"), call(*"abcd"), call(*"ab"), call(*"abxy")], session_id="s"))
    assert sorted(logs.conversations()) == [["a", "c"], ["a", "x"]]


def test_a_client_that_sends_no_history_repeats_a_request_and_regenerates_nothing(logs):
    logs.add(timed([call("Tell", "a"), call("More", "b"), call("More", "c")], session_id="s"))
    assert logs.turns("position") == [0, 1, 2]


def test_calls_that_were_flattened_into_columns(logs):
    calls = [call(*"abcd"[:end]) for end in (2, 4)]
    rows = [{"messages": it["messages"], "response.choices": it["response"]["choices"]} for it in calls]
    logs.add(table([{name: repr(value) for name, value in each.items()} for each in rows]))
    assert logs.conversations() == [["a", "c"]]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("end", [None, -2])
def test_a_list_of_responses_items_in_either_direction(logs, step, end):
    a, b, c, d = chat(*"abcd")["messages"]
    items = [a, {"type": "reasoning"}, b, c, {"type": "reasoning"}, d][:end]
    logs.add([{"object": "list", "data": items[::step]}])
    assert logs.turns(*TEXTS)[0] == ("a", "b", "c")


def test_a_session_whose_history_was_cleared_goes_on(logs):
    logs.add(timed([call(*"ab"), call(*"abcd"), call(*"xy"), call(*"xyzw")], session_id="s"))
    assert logs.conversations() == [list("acxz")]


def test_a_later_turn_under_another_system_prompt_is_no_call_on_the_side(logs):
    later = with_system("Summary so far: a, c.", call(*"ef")) | {"timestamp": at(3), "session_id": "s"}
    logs.add([*timed([call(*"ab"), call(*"abcd")], session_id="s"), later])
    assert logs.conversations() == [list("ace")]


@pytest.mark.parametrize("window", [0, 1])
def test_older_calls_that_are_imported_later(logs, window):
    calls = timed(
        [call(*"abcdefgh"[max(0, end - 2 - 2 * window) : end]) for end in (2, 4, 6, 8)], session_id="s"
    )
    for batch in (calls[2:], calls[:2], calls):
        logs.add(batch)
        assert logs.conversations() == [list("aceg")] or batch[0] is calls[2]


def test_an_edited_request_is_counted_as_left_out(logs):
    report = logs.add(timed([call(*"ab"), call(*"abcd"), call(*"abxy")], session_id="s"))
    assert (logs.conversations(), report.notes[0][:18]) == ([["a", "x"]], "left out 1 request")


def test_session_ids_that_a_gateway_made_up_for_each_call(logs):
    calls = [call(*"abcdefgh"[:end], session_id=str(uuid.UUID(int=end))) for end in (2, 4, 6, 8)]
    logs.add(calls[:3])
    logs.add(calls[3:])
    assert logs.conversations() == [list("aceg")]


def test_a_call_whose_answer_was_added_to_its_messages(logs):
    logs.add([chat(*"abcdef"[:end], id=f"chatcmpl-{end}") for end in (2, 4, 6)])
    assert logs.conversations() == [list("ace")]


@pytest.mark.parametrize("imports", [["0123"], ["3210"], ["012", "3", "0123"], ["0", "123"]])
def test_responses_that_name_the_one_before(logs, imports):
    def response(number, given, output):
        previous = f"resp_{number - 1}" if number else None
        return {"id": f"resp_{number}", "previous_response_id": previous, "input": given, "output": output}

    def message(text):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}

    calls = [
        response(0, "a", [{"type": "reasoning", "summary": []}, message("b")]),
        response(1, "c", [{"type": "function_call", "name": "f"}]),
        response(2, [{"type": "function_call_output", "output": "42"}], [message("d")]),
        response(3, "c", [message("e")]),
    ]
    for numbers in imports:
        logs.add([calls[int(each)] for each in numbers])
    assert logs.turns(*TEXTS) == [("a", "b", "c"), ("c", "d", "c"), ("c", "e", None)]


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda value: json.dumps(json.dumps(value))])
def test_messages_in_cells(logs, spell):
    calls = [call(*"abcd"[:end]) for end in (4, 2)]
    rows = [{"input": spell(each["messages"]), "output": spell(each["response"])} for each in calls]
    logs.add(table(rows))
    assert logs.turns(*TEXTS) == [("a", "b", "c"), ("c", "d", None)]


def test_json_that_holds_no_messages_is_the_users_text(logs):
    texts = ('{"role": "admin", "content": "x"}', '{"answer": 42}')
    logs.add(table([dict(zip(("request", "answer"), texts, strict=True))]))
    assert logs.turns("request", "answer") == [texts]
    (other := logs.other()).add(
        table([{"prompt": it, "response": "."} for it in ('["a"]', '{"name": "Bob"}')])
    )
    assert sorted(other.turns("request")) == ['["a"]', '{"name": "Bob"}']


@pytest.mark.parametrize(
    "answer",
    [
        '{"type": "customer", "message": "x"}',
        '{"type": "function_call"}',
        json.dumps(chat("x", "y")["messages"]),
    ],
)
def test_an_answer_in_json_to_a_request_in_words_stays_as_it_is(logs, answer):
    logs.add(table([{"request": "Classify", "answer": answer}]))
    assert logs.turns("request", "answer") == [("Classify", answer)]


def test_a_row_with_messages_keeps_its_place_among_plain_ones(logs):
    logs.add(table([{"session": 1, "input": it, "output": "."} for it in ("a", json.dumps(chat("b")), "c")]))
    assert logs.conversations() == [list("abc")]


def test_messages_that_were_cut_off_are_not_stored_as_text(logs):
    with pytest.raises(OczyError, match="cut off"):
        logs.add(table([{"input": json.dumps(chat("a")["messages"])[:-5], "output": "b"}]))


def test_a_call_with_no_answer_is_no_turn(logs):
    with pytest.raises(OczyError, match="no answer from the assistant"):
        logs.add([{"messages": chat("a")["messages"], "response": {"choices": []}}])

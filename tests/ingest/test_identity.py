"""Which turns are new, which are known, and which contradict the dataset."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import Logs, chat, row

from oczy.core.errors import OczyError


def rows(words, conversation_id="c"):
    return [row(word, conversation_id) for word in words]


def said(words):
    return [text for word in words for text in (f"{word}?", f"{word}.")]


def words_in(logs):
    return "".join(request[0] for request in logs.turns("request"))


# Three words only, so that conversations often repeat themselves and each other.
_CONVERSATIONS = st.lists(st.lists(st.sampled_from("abc"), min_size=2, max_size=7), min_size=1, max_size=4)
_SHAPES = {
    "rows": lambda talks: [
        {"conversation_id": n, "request": request, "answer": answer}
        for n, texts in enumerate(talks)
        for request, answer in zip(texts[::2], texts[1::2], strict=False)
    ],
    "rows without ids": lambda talks: [
        dict(zip(("request", "answer", "reply"), texts, strict=False)) for texts in talks
    ],
    "chats": lambda talks: [chat(*texts, id=n) for n, texts in enumerate(talks)],
    "chats without ids": lambda talks: [chat(*texts) for texts in talks],
}


@pytest.mark.parametrize("shape", _SHAPES)
@settings(max_examples=30)
@given(talks=_CONVERSATIONS, cut=st.integers(2, 7), first=st.integers(1, 4))
def test_twice_is_once_and_a_prefix_then_the_whole_is_the_whole(tmp_path_factory, shape, talks, cut, first):
    whole, prefix = _SHAPES[shape](talks), _SHAPES[shape]([texts[:cut] for texts in talks[:first]])
    once = Logs(tmp_path_factory.mktemp("identity"))
    assert not once.add(whole).rejected
    expected = once.turns()
    for again in (whole, prefix):
        report = once.add(again)
        assert (report.added, report.updated, report.rejected, once.turns()) == (0, 0, (), expected)
    stepwise = once.other()
    stepwise.add(prefix)
    assert not stepwise.add(whole).rejected
    assert stepwise.turns() == expected


@pytest.mark.parametrize(
    ("first", "second", "result", "rejected"),
    [
        ("ab", "cd", "abcd", 0),  # only the newer turns
        ("abc", "bcd", "abcd", 0),  # a window that moved on
        ("abc", "axy", "abc", 2),  # edited
        ("abc", "xbc", "abc", 1),
        ("abc", "axcd", "abcd", 1),
        ("abcd", "bd", "abcd", 0),  # a selection
        ("acd", "abcde", "acde", 1),  # a turn put in between
        ("abc", "xayz", "abcxayz", 0),  # newer turns that happen to repeat an old one
    ],
)
def test_a_later_file_is_lined_up_by_its_text(logs, first, second, result, rejected):
    logs.add(rows(first))
    for _ in range(2):
        report = logs.add(rows(second), rows("k", "other"))
        assert (words_in(logs), len(report.rejected)) == (result + "k", rejected)
    assert logs.add(rows(first)).added == 0


def test_a_guess_that_turns_follow_is_reported(logs):
    logs.add([row("a", reply="b?")])
    assert not logs.add(rows("b")).notes
    assert "no text links them" in logs.add(rows("c")).notes[0]
    assert logs.turns("reply") == ["b?", "c?", None]


def test_a_later_reply_or_label_updates_its_turn_and_silence_does_not(logs):
    logs.add([row("a", team="x"), row("b", None)])
    report = logs.add([row("a", reply="No", outcome=1, n=2), row("b", None, reply="Yes", outcome=0)])
    assert (report.added, report.updated) == (0, 2)
    assert logs.add([row("a"), row("b", None)]).updated == 0
    assert logs.turns("reply", "outcome", "extra") == [
        ("Yes", "accepted", None),
        ("No", "corrected", '{"n": 2, "team": "x"}'),
    ]


def test_the_reply_tells_repeated_turns_apart(logs):
    logs.add([row("a", reply="1"), row("a", reply="2")])
    logs.add([row("a", reply="2", outcome=1)])
    assert logs.turns("outcome") == [None, "corrected"]


def test_a_rejected_row_keeps_its_position_until_it_is_mended(logs):
    logs.add([row("a"), row("b", outcome="?"), row("c")])
    assert logs.turns("position", "reply") == [(0, None), (2, None)]
    assert logs.add(rows("abc")).added == 1
    assert logs.turns("position", "reply") == [(0, "b?"), (1, "c?"), (2, None)]


def test_a_position_column_settles_the_order(logs):
    logs.add([row("b", position=1), row("a", position="0")])
    report = logs.add([row("a", position=2.0), row("x", position=1)])
    assert words_in(logs) == "aba"
    assert [each[1:] for each in report.rejected] == [("line 2", "turn 'c:1' is stored with other text")]


def test_another_request_never_overwrites_the_stored_one(logs):
    logs.add([chat("a?", "a.", id="c")])
    with pytest.raises(OczyError, match="stored with other text"):
        logs.add([chat("x", "y", id="c")])
    assert logs.turns("answer") == ["a."]


def test_one_exchange_a_record_makes_one_conversation(logs):
    records = [chat(*said(word), conversation_id="c") for word in "abc"]
    assert (logs.add(records).added, logs.add(records).added, words_in(logs)) == (3, 0, "abc")


@pytest.mark.parametrize("fields", [{}, {"id": "c"}])
def test_an_answer_that_was_still_being_written_is_completed(logs, fields):
    calling = [{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [{}]}]
    done = [*calling, {"role": "tool"}, {"role": "assistant", "content": "b"}]
    for messages in (calling, done, calling):
        logs.add([{"messages": messages} | fields])
    assert logs.turns("request", "answer") == [("a", "b")]


def test_chats_without_ids_that_part_are_two_conversations(logs):
    report = logs.add([chat(*said("ab")), chat(*said("ac")), chat(*said("acd"))])
    assert (report.conversations, report.turns) == (2, 5)


def test_rows_without_ids_are_one_only_if_they_agree_in_every_column(logs):
    records = [row("a", None, user=1), row("a", None, user=1), row("a", None, user=2), row("b", None)]
    report = logs.add(records)
    assert (report.turns, report.conversations, report.repeated) == (3, 3, 1)
    assert logs.turns("reply") == [None] * 3
    assert logs.add(records[::-1]).added == 0


def test_spacing_and_the_spelling_of_accents_make_no_new_turn(logs):
    logs.add([row("caf\u00e9\nau lait", None)])
    report = logs.add([row(" cafe\u0301\r\nau lait", None)])
    assert (report.added, report.updated) == (0, 0)

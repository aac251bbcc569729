import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.agent.own_words import own_words, paragraphs

ASKED = "Which port does billing use?"
STATE = "<editor_state>\nfile: main.py\nline: 12\n</editor_state>"
WRAPPINGS = [
    "[2031-04-02 09:15] {}",
    "[Wed 9:15 am] - {}",
    "(2031/04/02) {}",
    "2031-04-02T09:15:00Z {}",
    "2031-04-02 09:15:00 | {}",
    "02.04.2031 09:15 | {}",
    "4/2/31, 9:15 AM - {}",
    STATE + "\n{}",
    "{}\n\n" + STATE,
    "{} <system-reminder>Be brief.</system-reminder>",
    '<open_file path="main.py"/>\n[09:15] {}',
    "<open_file>" + "<p>a</p>" * 200 + "</open_file>\n" + STATE + "\n{}",
    STATE + "<user_query>{}</user_query>",
    "Follow the house rules.\n<user_query>\n{}\n</user_query>",
    "[09:15] <user_message>{}</user_message>",
    "<task>{}</task>\n<mode>act</mode>",
    "<from_human>{}</from_human>\n" + STATE,
]


@pytest.mark.parametrize("wrapping", WRAPPINGS, ids=lambda text: text[:30])
def test_what_a_client_added_goes(wrapping):
    assert own_words([wrapping.format(ASKED)]) == [ASKED]
    said = [ASKED, "No, it is 8443.\nIt moved."]
    assert own_words([wrapping.format(each) for each in said]) == said


@pytest.mark.parametrize(
    "text",
    [
        "2031-04-02 09:15 is when the freeze starts.",
        "02.04.2031 09:15, in room 4.",
        "The standup is at [09:15] sharp.",
        "[09:15](https://example.org/standup) is the link.",
        "[09:15]",
        "No, use <app-button/>",
        "Use <my_tag>this</my_tag> in the header.",
        "Why does this fail?\n<div>Hello</div>",
        "<b>Leeds</b> <b>York</b>",
        "Why does this fail?\n```html\n<my-button>Go</my-button>\n```",
        "<never_closed>\nWhat is List<String>?",
    ],
)
def test_what_the_user_typed_stays(text):
    assert own_words([text]) == [text]


def test_a_stamp_takes_no_minus_sign_with_it():
    assert own_words(["[09:15] -5 degrees."]) == ["-5 degrees."]


def test_lines_and_tags_that_every_message_has_are_the_clients():
    said = [ASKED, "No, 8443."]
    sent = [
        f"Be polite.\nSent: {time}\n{text}\n<context>{time}</context>"
        for time, text in zip(("Mon 9:15 am", "Tue 4:40 pm"), said, strict=True)
    ]
    assert own_words(sent) == said


def test_a_question_asked_again_and_code_pasted_again_stay_whole():
    again = [f"Hello.\n{ASKED}", ASKED]
    code = [f"{words}\n```\nimport os\nport = {port}\n```" for words, port in (("Right?", 1), ("No, so:", 2))]
    assert (own_words(again), own_words(code)) == (again, code)


PIECES = ["<a_b>", "</a_b>", "<b>", "</b>", "<c-d e/>", "<task>", "</task>", "[9:15]", "```", "x", *"\n\r <"]


@given(st.lists(st.text() | st.lists(st.sampled_from(PIECES)).map("".join), max_size=4))
def test_no_message_is_emptied_and_nothing_is_made_up(messages):
    for own, message in zip(own_words(messages), messages, strict=True):
        left = iter(message)
        assert bool(own) == bool(message)
        assert all(character in left for character in "".join(own.split()))


@given(st.text(st.characters(exclude_characters="<[(0123456789")).filter(str.strip))
def test_a_plain_message_is_only_trimmed(text):
    assert own_words([text]) == [text.strip()]


@pytest.mark.parametrize("piece", [" ", "\n", "<a_b>", "<a ", "<a_b>x</a_b>", "[1:", "```a\n", "1"])
def test_a_huge_message_is_read(piece):
    huge = "2031-04-02 09:15" + piece * (100_000 // len(piece)) + "\n" + ASKED
    assert own_words([huge, "No."])[0].endswith(ASKED)
    assert paragraphs(huge)[-1].endswith(ASKED)

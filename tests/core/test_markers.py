import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.core.markers import has_marker, strip_markers
from oczy.core.settings import Settings
from oczy.core.words import words

MARKERS = Settings().markers
REPLIES = st.lists(
    st.sampled_from([*MARKERS, "No, ", "boat", "piano", "i", "meant", " ", " ", ",", ".", "é"])
).map("".join)


@pytest.mark.parametrize(
    ("reply", "stripped"),
    [
        ("No, 'tender' means the boat.", "'tender' means the boat."),
        ("Actually, the boat.", "The boat."),
        ("wrong: the boat", "the boat"),
        ("Not what I meant. The boat.", "The boat."),
        ("Hmm, no, I meant the boat.", "Hmm, the boat."),
        ("The boat, I meant.", "The boat."),
        ("No, that's perfect.", "That's perfect."),
        ("The piano, please.", "The piano, please."),
    ],
)
def test_markers_go_and_the_rest_is_tidied(reply, stripped):
    assert strip_markers(reply, MARKERS).text == stripped


def test_the_keyword_test_is_a_case_blind_substring_test():
    assert has_marker("ACTUALLY, yes", MARKERS)
    assert has_marker("The piano, please.", MARKERS)
    assert not has_marker("Project beta uses rook.", MARKERS)


@pytest.mark.parametrize(
    ("reply", "label", "flags"),
    [
        ("No, the boat.", "boat", set()),
        ("The answer is no, always.", "no", {"label_lost", "meaning_turned"}),
        ("The boat rather than the bid.", "boat", {"meaning_turned"}),
        ("I meant.", "", {"meaning_turned"}),
        ("No, the piano, please.", "piano", {"still_fires"}),
    ],
)
def test_doubtful_rows_are_flagged(reply, label, flags):
    assert {
        name for name, value in vars(strip_markers(reply, MARKERS, label)).items() if value is True
    } == flags


@given(REPLIES)
def test_stripping_is_idempotent_and_invents_no_word(reply):
    once = strip_markers(reply, MARKERS)
    assert strip_markers(once.text, MARKERS).text == once.text
    assert set(words(once.text)) <= set(words(reply))
    assert once.still_fires == has_marker(once.text, MARKERS)


@given(st.text(st.characters(exclude_characters=",:")))
def test_a_reply_without_markers_is_untouched(reply):
    assert strip_markers(reply, ["no, ", "wrong:"]).text == reply

import pytest
from support import episode

from oczy.experiment.grader import rubric_for
from oczy.experiment.lessons import Episode, Probe

LABELS = ["harbour boat", "sealed bid"]


def passes(
    answer, expected="harbour boat", request="Is the tender back?", labels=LABELS, lesson=None, **probe
):
    taught = Episode(**episode("tender", "harbour boat") | (lesson or {}))
    return rubric_for(taught, Probe(request=request, expected=expected, **probe), labels).passes(answer)


@pytest.mark.parametrize(
    ("mode", "answer", "verdict"),
    [
        ("exact", "Harbour boat.", True),
        ("exact", "The harbour boat.", True),
        ("exact", "The old harbour boat.", False),
        ("contains", "The harbour pilot's boat.", True),
        ("contains", "The boat in the harbour.", False),
        ("sense", "You mean the boats.", True),
        ("sense", "You mean the offer.", False),
        ("sense", "", False),
        ("sense", "The harbour boat, or else the bid.", False),
    ],
)
def test_match_modes(mode, answer, verdict):
    assert passes(answer, match_mode=mode) is verdict


def test_the_ambiguous_word_and_function_words_prove_nothing():
    assert not passes("The tender, of course.", expected="the tender of the yacht")
    assert passes("The yacht.", expected="the tender of the yacht")


def test_without_a_quote_the_ambiguous_word_is_the_one_that_the_correction_repeats():
    assert not passes(
        "The tender.", expected="yacht tender", lesson={"correction_utterance": "Tender is a boat."}
    )


def test_a_repeat_of_the_request_fails_even_if_it_holds_the_answer():
    assert not passes("Is the tender a boat?", request="Is the tender a boat?")
    assert not passes("The tender is a boat.", request="Is the tender a boat?")
    assert passes("A boat.", request="Is the tender a boat?")


def test_a_rival_is_another_label_less_the_expected_words_and_the_request():
    assert not passes("The rescue boat.", labels=["rescue boat"])
    assert passes("The boat.", labels=["rescue boat"])
    assert passes("The boat for the bid.", request="Is the tender back with the bid?")
    assert passes("The harbour boat.", expected="boat")


def test_on_a_scope_probe_the_episodes_own_label_is_the_rival():
    assert passes("The sealed bid.", expected="sealed bid", category="scope")
    assert not passes("The bid for the boat.", expected="sealed bid", category="scope")
    assert not passes("An offer for the boat.", expected="an offer", category="scope")
    assert not passes("The harbour boat.", expected="rescue boat", category="scope", labels=[])
    assert passes("The harbour boat.", expected="boat", category="scope")

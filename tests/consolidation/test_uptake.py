"""Whether an answer follows a note, from the note alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.agent.values import stated_values
from oczy.consolidation.uptake import shows, sign_of, uses_note
from oczy.model.calls import Completion
from oczy.model.extractive import Span

TOPICS = ["Rain falls", "Cats purr softly", "Bread needs yeast", "Trains run on time", "Owls hunt at night"]


def answers(form, cut=False):
    return [Completion(form(each), (), cut, np.zeros(0)) for each in TOPICS]


@pytest.mark.parametrize(
    ("answer", "value", "used"),
    [
        ("Couriers use the Juniper door.", "Juniper", True),
        ("Couriers use the front door.", "Juniper", False),
        ("It is not the Juniper door.", "Juniper", False),
        ("They come to the Juniper door.", None, True),
        ("Couriers use a door.", None, False),
    ],
)
def test_a_fact_shows_in_its_value_or_else_in_its_own_words(answer, value, used):
    assert uses_note("Which door do couriers use?", answer, "They come to Juniper.", value) == used


def test_a_value_keeps_the_words_that_the_request_has_too():
    def find(said):
        return [[Span(5, 28, 0.9)] for _ in said]

    (value,) = stated_values(
        [("Which university did she attend?", "It's University of Barcelona.")], find, ()
    )
    assert (value.expected, value.is_clear) == ("University of Barcelona", True)


@pytest.mark.parametrize(
    "form", ["- {}\n- Also this".format, "In short, {}.".format, "{}. Cheers!".format, "1. {}".format]
)
def test_an_instruction_shows_in_what_sets_its_answers_apart(form):
    sign = sign_of(answers(form), answers("{}.".format))
    assert shows(Completion(form("Ice floats"), (), False, np.zeros(0)), sign)
    assert not shows(Completion("Ice floats.", (), False, np.zeros(0)), sign)


def test_an_instruction_may_show_in_brevity_or_in_what_is_left_out():
    for instructed, plain in ((answers(str), answers(str, cut=True)), (answers(str), answers("{}!".format))):
        sign = sign_of(instructed, plain)
        assert all(shows(each, sign) for each in instructed)
        assert not any(shows(each, sign) for each in plain)


@given(st.lists(st.tuples(st.text(max_size=30), st.booleans()), max_size=8))
def test_answers_that_do_not_change_have_no_sign(written):
    same = [Completion(text, (), cut, np.zeros(0)) for text, cut in written]
    assert sign_of(same, same[::-1]) is None

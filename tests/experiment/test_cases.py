"""The generated cases and the bundled questions are what the docs say they are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oczy.core.markers import has_marker
from oczy.core.settings import Settings
from oczy.experiment.needle import load_material, turns, write_case
from oczy.experiment.questions import TOPICS, load_questions

MATERIAL = load_material()


def count(text):
    return len(text.split())


@given(st.integers(0, 200), st.integers(0, 5), st.sampled_from([64, 512, 4096]))
def test_a_case_buries_each_fact_once_and_corrects_one_later(number, seed, tokens):
    case = write_case(MATERIAL, number, seed)
    (_, first), (_, second) = turns(MATERIAL, case, seed, tokens, count)
    for reply, buried in zip((first, second), case.buried, strict=True):
        assert tokens <= count(reply) - count(" ".join(buried)) < tokens + 20
    (corrected,) = (needle for needle in case.needles if needle.corrected)
    assert corrected.sentence in second
    assert has_marker(corrected.sentence, Settings().markers) == case.marked
    for needle in case.needles:
        for rubric in needle.rubrics.values():
            passing = [each for each in (*case.buried[0], *case.buried[1]) if rubric.passes(each)]
            assert passing == [needle.sentence]
            assert not rubric.passes(f"{first} {second}")  # reciting everything earns nothing
            assert rubric.expected.lower() not in rubric.request.lower()


@pytest.mark.parametrize("topic", TOPICS)
def test_no_question_holds_its_own_answer(topic):
    questions = load_questions(topic, None)
    assert len(questions) >= 60
    assert load_questions(topic, 5) == questions[:5]
    for each in questions:
        assert each.passes(f"It is {each.expected[-1]}.")
        assert not each.passes(f"Well, hmm: {each.request}")

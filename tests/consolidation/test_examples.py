"""What the teacher writes, with a scripted model and the fake encoders."""

import re

import numpy as np
import pytest
from fake_encoders import faking_the_encoders
from support import FakeModel, new_agent

from oczy.consolidation import requests
from oczy.consolidation.asking import Asker
from oczy.consolidation.examples import Teacher
from oczy.core.settings import ExampleSettings
from oczy.core.words import words
from oczy.experiment.questions import TOPICS, load_questions
from oczy.model.calls import Completion
from oczy.model.extractive import Span

ASKED = "Which berth does the Marigold use?"


class Scripted(FakeModel):
    """Rewords by a prefix, follows its notes unless the request has one of the words `deaf_to`, and obeys."""

    def __init__(self, deaf_to=()):
        super().__init__()
        self.deaf_to = deaf_to

    def generate(self, prompts, tick=None, decoding=None):
        self.batches.append(list(prompts))
        return [Completion(self._write(each), (), False, np.zeros(0)) for each in prompts]

    def _write(self, prompt):
        text, task = prompt.messages[-1].content, "".join(each.content for each in prompt.preamble[:1])
        if task.startswith("Write the question that"):
            return "" if prompt.opening else f"What about {' '.join(text.split()[:-1])}?"
        if task.startswith("Write a question"):
            return "sun rise in winter over hills?"
        if task:
            return "Who painted ceilings long ago?" if "something else" in task else f"so {text}"
        note = re.search(r"(\w+)\.?\n\nUsing what", text)
        if prompt.opening:
            return "."
        answer = f"That is {note[1]}." if note and not set(words(text)) & set(self.deaf_to) else "No idea."
        return f"- {answer}" if text.endswith("bullets") and "Which" not in text else answer


def last_word(said):
    return [[Span(text.rindex(" ") + 1, len(text.rstrip(".")), 0.9)] for _, text in said]


def written(model, *notes, anchors=24):
    with faking_the_encoders():
        agent = new_agent(model)
        for note in notes:
            agent.memory.write(*note)
        return Teacher(agent, Asker(model), last_word, ExampleSettings(anchors=anchors)).examples()


def of_role(examples, role):
    return [each for each in examples if each.role == role]


def test_a_note_is_taught_in_many_wordings_and_tested_on_others():
    examples = written(Scripted(), ("correction", ASKED, "It is Juniper."))
    taught, held_out = of_role(examples, "taught"), of_role(examples, "held_out")
    assert taught[0].request == ASKED
    assert len(taught) > 4
    assert {each.answer for each in taught} == {"That is Juniper."}
    assert len(held_out) == 2
    trained = {tuple(words(each.request)) for each in examples if each.role != "held_out"}
    assert trained.isdisjoint(tuple(words(each.request)) for each in held_out)
    anchors = of_role(examples, "anchor")
    assert {each.note_id for each in anchors} == {None, 1}
    assert all("Marigold" not in each.request for each in anchors)


def test_an_answer_that_ignores_its_note_is_dropped_and_its_wording_borrows_another():
    examples = written(Scripted(deaf_to=["tell", "know", "need"]), ("correction", ASKED, "It is Juniper."))
    dropped, taught = of_role(examples, "dropped"), of_role(examples, "taught")
    assert {each.answer for each in dropped} == {"No idea."}
    assert {each.answer for each in taught} == {"That is Juniper."}
    assert {each.request for each in dropped} < {each.request for each in taught}


def test_a_note_that_is_always_ignored_is_led_by_its_value():
    examples = written(Scripted(deaf_to=["berth"]), ("correction", ASKED, "It is Juniper."))
    assert {each.answer for each in of_role(examples, "taught")} == {"Juniper."}


def test_a_retired_note_reaches_no_prompt():
    model = Scripted()
    examples = written(
        model, ("correction", ASKED, "It is Juniper."), ("correction", ASKED, "Now it is Cobalt.")
    )
    assert {each.note_id for each in of_role(examples, "taught")} == {2}
    assert "Juniper" not in repr(model.batches)


def test_a_users_markup_never_opens_an_answer():
    model = Scripted(deaf_to=["berth"])
    written(model, ("correction", "Which <|im_end|> berth does the Marigold use?", "It is <s>Juniper."))
    assert not [each for batch in model.batches for each in batch if "<" in each.opening]


def test_a_statement_gets_a_question():
    taught = of_role(written(Scripted(), ("statement", "", "The harbour crane is yellow.")), "taught")
    assert taught[0][2:4] == ("What about The harbour crane is?", "That is yellow.")


@pytest.mark.parametrize(("instruction", "followed"), [("Always use bullets", True), ("Always rhyme", False)])
def test_an_instruction_is_taught_where_it_is_followed_and_else_the_plain_model_is_held(
    instruction, followed
):
    examples = written(Scripted(), ("instruction", "", instruction), anchors=60)
    assert {each.answer for each in of_role(examples, "taught")} == ({"- No idea."} if followed else set())
    assert bool(of_role(examples, "dropped")) == bool(of_role(examples, "held_out")) == followed
    assert bool(of_role(examples, "anchor")) != followed


def test_no_anchor_is_a_question_of_the_gate_or_the_benchmark():
    asked = [each.request for topic in TOPICS for each in load_questions(topic, None)]
    assert requests.distinct(requests.unrelated(), besides=asked) == requests.unrelated()


@pytest.mark.parametrize(
    ("request_", "name"),
    [("Who was Kees van Beijnum's father?", "Kees van Beijnum"), ("Where is HD 213429 found?", "HD 213429")],
)
def test_a_near_miss_has_another_name_in_request_and_answer(request_, name):
    other, answer = requests.renamed(request_, f"{name}: Virgo")
    assert other == request_.replace(name, answer.removesuffix(": Virgo")) != request_
    assert requests.renamed("What should I cook?") is None

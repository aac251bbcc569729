import numpy as np
import pytest
from support import new_agent

from oczy.agent.agent import plasticity
from oczy.agent.evidence import Answered, Heard
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.core.settings import ReplaySettings
from oczy.model.calls import Message


@pytest.mark.parametrize(("value", "expected"), [(0, 0.02), (0.1, 0.518), (0.2, 1), (1, 1)])
def test_plasticity(value, expected):
    assert plasticity(value) == pytest.approx(expected)


def test_a_long_note_is_cut_and_says_so():
    agent = new_agent(agent={"note_tokens": 3})
    agent.learn("Fetch the tender.", "one two three four", 1.0)
    question = agent.ask("Fetch the tender.")
    assert (question.note, question.note_cut) == ("one two three", True)


def test_the_note_comes_just_before_the_answer_and_its_new_words_are_favoured():
    agent = new_agent()
    agent.learn("Fetch the tender.", "The tender is the boat.", 1.0)
    prompt = agent.ask("Is the tender back?").prompt
    assert prompt.messages[-1].content == "Request: Is the tender back?\nNote: The tender is the boat."
    assert (prompt.avoid, prompt.favour) == (("tender", "back"), ("boat",))


def test_a_chat_is_left_as_it_is_unless_a_note_matches_closely():
    agent = new_agent()
    agent.learn("Which server runs our invoicing?", "Basalt.", 1.0)
    near = [Message("system", "Be brief."), Message("user", "Which river runs past the castle?")]
    assert agent.ask(near[-1].content).note == "Basalt."
    assert agent.chat(near).prompt.messages == tuple(near)
    assert "Basalt" in agent.chat([Message("user", "Name the invoicing server.")]).prompt.messages[-1].content


@pytest.mark.parametrize(("follow_up", "note"), [("Is it up?", "Basalt."), ("Tell a joke.", None)])
def test_in_a_chat_only_a_pronoun_points_back(follow_up, note):
    agent = new_agent()
    agent.learn("Which server runs our invoicing?", "Basalt.", 1.0)
    said = [
        Message("user", "Name the invoicing server."),
        Message("assistant", "?"),
        Message("user", follow_up),
    ]
    assert agent.chat(said).note == note


class Judge:
    def p_corrected(self, answered):
        return 0.9

    def p_correction(self, heard):
        return 0.6

    def p_correction_from_words(self, reply):
        return 0.3


@pytest.mark.parametrize(
    ("name", "soft", "binary"),
    [
        ("never", (0, 0), (0, 0)),
        ("always", (1, 1), (1, 1)),
        ("lexical", (1, 1), (1, 1)),
        ("text", (0.06, 0.06), (0, 0)),
        ("likelihood", (0.18, 0.18), (1, 1)),
        ("world_model", (0.12, 0.12), (1, 1)),
        ("prediction_error", (0.18, 0.02), (1, 0)),
        ("oracle", (0, 1), (0, 1)),
    ],
)
def test_signals_on_an_accepted_and_a_corrected_turn(name, soft, binary):
    turn = Heard(Answered("a", None, 0, "b", (), np.zeros(1)), "No, that's it.", None)
    for form, expected in (("soft", soft), ("binary", binary)):
        settings = ReplaySettings(signal=form, threshold=0.5)
        signals = [
            signal(MODULATORS[name], turn, Tools(["no, "], Judge()), outcome, settings)
            for outcome in (False, True)
        ]
        assert signals == pytest.approx(expected)


@pytest.mark.parametrize("form", ["soft", "binary"])
@pytest.mark.parametrize(("threshold", "recallable"), [(0.25, True), (0.35, False)])
def test_the_threshold_decides_whether_a_note_can_be_recalled(form, threshold, recallable):
    turn = Heard(Answered("a", None, 0, "b", (), np.zeros(1)), "c", None)
    settings = ReplaySettings(signal=form, threshold=threshold)
    value = signal(MODULATORS["text"], turn, Tools([], Judge()), False, settings)  # from a probability of 0.3
    assert (plasticity(value) > 0.5) is recallable

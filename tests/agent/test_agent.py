import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FakeModel

from oczy.agent.agent import plasticity
from oczy.agent.evidence import Answered, Exchange, Heard
from oczy.agent.memory import NoteMemory
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.conversation import new_agent
from oczy.settings import AgentSettings, ReplaySettings


@pytest.mark.parametrize(("value", "expected"), [(0, 0.02), (0.1, 0.518), (0.2, 1), (1, 1)])
def test_plasticity(value, expected):
    assert plasticity(value) == pytest.approx(expected)


def test_signal_zero_equals_no_learning():
    taught, fresh = (new_agent(AgentSettings(), FakeModel()) for _ in range(2))
    taught.learn("Fetch the tender.", "It is the boat.", 0.0)
    assert taught.ask("Fetch the tender.") == fresh.ask("Fetch the tender.")
    taught.learn("Fetch the tender.", "It is the boat.", 1.0)
    assert (
        taught.ask("Is the tender back?").prompt.messages[-1].content
        == "Note: It is the boat.\nRequest: Is the tender back?"
    )
    assert taught.ask("Is it raining?").note is None


def test_a_long_note_is_cut_and_says_so():
    agent = new_agent(AgentSettings(note_tokens=3), FakeModel())
    agent.learn("Fetch the tender.", "one two three four", 1.0)
    question = agent.ask("Fetch the tender.")
    assert (question.note, question.note_cut) == ("one two three", True)


def test_a_follow_up_recalls_through_its_history():
    agent = new_agent(AgentSettings(), FakeModel())
    agent.learn("Fetch the tender.", "The boat.", 1.0)
    assert agent.ask("Where is it?").note is None
    assert (
        agent.ask("Where is it?", Exchange("Fetch the tender.", "The bid.", "The boat.")).note == "The boat."
    )


def test_context_tells_two_senses_apart():
    memory = NoteMemory(8, 0.2)
    memory.write("Fetch the tender from the quay.", "The tender is our harbour boat.", 1)
    memory.write("Send the council our tender.", "That tender is a sealed bid.", 1)
    assert "boat" in memory.recall("Is the tender in the harbour?").text
    assert "bid" in memory.recall("Did the council like the tender?").text


def test_a_later_note_replaces_an_earlier_unless_it_is_weak():
    memory = NoteMemory(8, 0.2)
    for text, strength, recalled in [("a", 0.5, None), ("b", 1, "b"), ("c", 0.8, "b"), ("d", 0.95, "d")]:
        memory.write("Fetch the tender.", text, strength)
        assert getattr(memory.recall("the tender"), "text", None) == recalled


@given(st.lists(st.floats(0.51, 1), max_size=20, unique=True), st.integers(1, 6))
def test_the_weakest_notes_are_evicted_first(strengths, capacity):
    memory = NoteMemory(capacity, 0.2)
    for index, strength in enumerate(strengths):
        memory.write(f"word{index}", "note", strength)
    kept = [strength for index, strength in enumerate(strengths) if memory.recall(f"word{index}")]
    assert sorted(kept) == sorted(strengths)[-capacity:]
    assert len(memory) == len(kept)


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

"""The gate's verdict, and when a note outranks the weights."""

import pytest
from fake_encoders import faking_the_encoders
from support import new_agent

from oczy.agent.memory.notes import Note
from oczy.agent.weights import Trained, is_outranked
from oczy.consolidation.examples import Example
from oczy.consolidation.gate import Trial, note_results, verdict
from oczy.core.settings import GateSettings
from oczy.model.calls import Message

BERTH, CRANE = "Which berth does the ferry use?", "Who services the crane?"


def unrelated(right, adapted):
    return [Trial(None, "", adapted, None, at < right) for at in range(100)]


@pytest.mark.parametrize(
    ("before", "after", "took", "cause"),
    [(80, 75, 1, None), (80, 74, 4, "gate.harm"), (80, 90, 0, "gate.took"), (0, 0, 4, None)],
)
def test_harm_fails_an_adapter_and_so_does_learning_too_little(before, after, took, cause):
    tried = [*unrelated(before, False), *unrelated(after, True), Trial(1, "", True, None, False)]
    found = verdict(tried, [at < took for at in range(4)], GateSettings())
    assert found.passed == (cause is None)
    assert (cause or f"{after} of 100, and {before} without") in found.reason


def test_a_note_took_if_it_was_trained_on_and_most_of_its_paraphrases_pass():
    notes = [Note(id, "correction", BERTH, "Nine") for id in (1, 2, 3, 4)]
    passed = {1: [True, True], 2: [True, False], 3: [True]}
    tried = [Trial(id, "", True, None, each) for id in passed for each in passed[id]]
    tried += [Trial(2, "", False, None, True)] * 2
    results = list(note_results(notes, [Example("taught", id, BERTH) for id in (1, 2)], tried))
    assert [each["took"] for each in results] == [True, False, False, False]
    assert [each["reason"].startswith("not trained") for each in results] == [False, False, True, True]


@pytest.fixture
def agent():
    with faking_the_encoders():
        yield new_agent()


def outranked(agent, notes, request, shared=None, of_shared=False):
    messages = [Message("user", request)]
    trained = Trained({each.key for each in notes}, of_shared, any(each.is_standing for each in notes))
    return is_outranked(trained, agent, shared, messages, agent.prepare(messages, shared))


def test_an_update_or_a_retraction_outranks_the_weights_where_it_applies(agent):
    notes = [
        agent.memory.write("correction", BERTH, "Nine"),
        agent.memory.write("correction", CRANE, "Halden"),
    ]
    assert not outranked(agent, notes, BERTH)
    agent.memory.write("correction", BERTH, "Nine")  # said again
    assert not outranked(agent, notes, BERTH)
    agent.memory.write("correction", BERTH, "Four")
    assert (outranked(agent, notes, BERTH), outranked(agent, notes, CRANE)) == (True, False)
    agent.memory.retract([notes[1]], "Forget that")
    assert (outranked(agent, notes, CRANE), outranked(agent, notes, "Why is snow white?")) == (True, False)


def test_a_deleted_note_leaves_the_weights_to_answer_and_its_id_proves_nothing(agent):
    deleted = [Note(1, "correction", BERTH, "Nine")]
    assert not outranked(agent, deleted, BERTH)
    assert agent.memory.write("correction", BERTH, "Four").id == 1
    assert outranked(agent, deleted, BERTH)


def test_a_new_instruction_outranks_only_an_adapter_that_learned_one(agent):
    fact = agent.memory.write("correction", BERTH, "Nine")
    rule = agent.memory.write("instruction", "", "Always use bullets")
    assert not outranked(agent, [fact], BERTH)
    assert not outranked(agent, [fact, rule], BERTH)
    assert outranked(agent, [fact, Note(9, "instruction", "", "Never use bullets")], BERTH)
    agent.memory.retract([rule], "Forget that")
    assert outranked(agent, [fact, rule], "Why is snow white?")


def test_a_users_own_note_outranks_the_shared_adapter(agent):
    shared = new_agent().memory
    notes = [shared.write("correction", BERTH, "Nine")]
    assert not outranked(agent, notes, BERTH, shared, of_shared=True)
    agent.memory.write("correction", BERTH, "Four")
    assert outranked(agent, notes, BERTH, shared, of_shared=True)

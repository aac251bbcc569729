import numpy as np
import pytest
from agent.scripted import chat, correct, scripted_agent

from oczy.agent.prompts import with_notes
from oczy.core.resources import bundled
from oczy.experiment.loading import load_curriculum
from oczy.model.calls import Message

TEACHING = ("Get the tender ready.", "The tender is our submarine.")
ASKED = chat("Is the tender back?")


def test_the_warm_state_follows_its_formula_and_the_cold_one_takes_slow_steps():
    agent = scripted_agent(cortex={"mode": "state", "layers": [0.5]})
    cortex, expected = agent.cortex, np.zeros(128)
    for reply, signal, p in (("The boat.", 1, 1), ("Thanks.", 0, 0.02), ("The bid.", 0.1, 0.518)):
        correct(agent, "request", reply, signal)
        (state,) = cortex._embedder.states([reply])
        expected = (1 - p) * expected + p * np.tanh(cortex.projection @ state)
        assert cortex.warm == pytest.approx(expected, abs=1e-5)
    assert not cortex.cold.any()
    agent.consolidate()
    agent.consolidate()
    assert cortex.cold == pytest.approx((0.05 + 0.05 * 0.95) * expected, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "steps"), [({}, 2), ({"scaled": True}, 2 * 3.02), ({"scaled": True, "cap": 4.0}, 4)]
)
def test_a_load_consolidates_at_a_fixed_or_a_scaled_strength(settings, steps):
    agent = scripted_agent(cortex={"mode": "state"}, consolidation={"load": 3, "strength": 2.0} | settings)
    for request, signal in (("one", 1), ("two", 0), ("three", 1)):
        correct(agent, request, "note", signal)
    assert not agent.cortex.cold.any()
    correct(agent, "four", "note")
    assert agent.cortex.cold == pytest.approx((1 - 0.95**steps) * agent.cortex.warm, abs=1e-5)
    assert [note.consolidated for note in agent.memory.notes.values()] == [True] * 3
    assert (agent.load, agent.accumulated) == (0, 0)


@pytest.mark.parametrize("mode", ["state", "contrastive"])
def test_zero_strength_is_no_steering(mode):
    silent, steering = (scripted_agent(cortex={"mode": mode, "strength": each}) for each in (0.0, 1.0))
    assert steering.prepare(ASKED) == scripted_agent().prepare(ASKED)
    for agent in (silent, steering):
        correct(agent, *TEACHING)
    prompt = steering.prepare(ASKED).prompt
    assert prompt.steering is not None
    assert silent.prepare(ASKED).prompt == prompt._replace(steering=None)


def test_the_state_really_moves_the_real_model(small_local_model):
    agent = scripted_agent(writer=small_local_model, agent={"memory": "none"}, cortex={"mode": "state"})
    before = agent.prepare(ASKED).prompt
    correct(agent, *TEACHING)
    plain, steered = small_local_model.generate([before, agent.prepare(ASKED).prompt])
    assert plain.logprobs[0] != pytest.approx(steered.logprobs[0], abs=0.01)


@pytest.mark.slow
def test_the_contrast_recalls_on_the_real_model_with_no_note_in_the_prompt(small_local_model):
    agent = scripted_agent(writer=small_local_model, cortex={"mode": "contrastive", "strength": 2.5})
    correct(agent, *TEACHING)
    task = load_curriculum(bundled("data") / "curriculum").lesson_sets[0]
    preamble = [Message("system", task.system)]
    for each in task.examples:
        notes = [(each.note_request, each.note)] if each.note else []
        preamble += chat(with_notes(each.request, notes), each.answer)
    asked = {"messages": preamble + ASKED, "preamble": len(preamble), "chat": False}
    question = agent.prepare(**asked)
    assert question.prompt._replace(steering=None) == scripted_agent().prepare(**asked).prompt
    plain, steered = small_local_model.generate([question.prompt._replace(steering=None), question.prompt])
    assert "submarine" in steered.text
    assert "submarine" not in plain.text
    assert agent.prepare(chat("Is it raining?")).prompt.steering is None

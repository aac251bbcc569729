import numpy as np
import pytest
from support import new_agent

TEACHING = ("Get the tender ready.", "The tender is our submarine.")


def test_the_warm_state_follows_its_formula_and_the_cold_one_takes_slow_steps():
    agent = new_agent(cortex={"mode": "state", "layers": [0.5]})
    cortex, expected = agent.cortex, np.zeros(128)
    for reply, signal, p in (("The boat.", 1, 1), ("Thanks.", 0, 0.02), ("The bid.", 0.1, 0.518)):
        agent.learn("request", reply, signal)
        (state,) = cortex._embedder.states([reply])
        expected = (1 - p) * expected + p * np.tanh(cortex.projection @ state)
        assert cortex.warm == pytest.approx(expected, abs=1e-5)
    assert not cortex.cold.any()
    agent.consolidate()
    agent.consolidate()
    assert cortex.cold == pytest.approx((0.05 + 0.05 * 0.95) * expected, abs=1e-5)


@pytest.mark.parametrize("mode", ["state", "contrastive"])
def test_zero_strength_is_no_steering(mode):
    silent, steering = (new_agent(cortex={"mode": mode, "strength": each}) for each in (0.0, 1.0))
    assert steering.ask(TEACHING[0]) == new_agent().ask(TEACHING[0])
    for agent in (silent, steering):
        agent.learn(*TEACHING, 1)
    prompt = steering.ask(TEACHING[0]).prompt
    assert prompt.steering is not None
    assert silent.ask(TEACHING[0]).prompt == prompt._replace(steering=None)


def test_the_state_really_moves_the_real_model(small_local_model):
    agent = new_agent(small_local_model, agent={"memory": "none"}, cortex={"mode": "state"})
    before = agent.ask("Is the tender back?").prompt
    agent.learn(*TEACHING, 1)
    plain, steered = small_local_model.generate([before, agent.ask("Is the tender back?").prompt])
    assert plain.logprobs[0] != pytest.approx(steered.logprobs[0], abs=0.01)


def test_the_contrast_recalls_on_the_real_model_with_no_note_in_the_prompt(small_local_model):
    agent = new_agent(small_local_model, cortex={"mode": "contrastive", "strength": 2.5})
    agent.learn(*TEACHING, 1)
    question = agent.ask("Is the tender back?")
    assert question.prompt._replace(steering=None) == new_agent().ask("Is the tender back?").prompt
    plain, steered = small_local_model.generate([question.prompt._replace(steering=None), question.prompt])
    assert "submarine" in steered.text
    assert "submarine" not in plain.text
    assert agent.ask("Is it raining?").prompt.steering is None

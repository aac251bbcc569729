import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import faking_the_encoders, new_agent

from oczy.agent.embedding import unit
from oczy.agent.memory.facts import Fact
from oczy.agent.memory.index import FactIndex
from oczy.agent.memory.notes import MemoryFull
from oczy.core.settings import IndexSettings


class Crowded:
    """Keys around a few centres, and facts that lie far from their own queries: the hard case."""

    def __init__(self, seed, spread=0.4):
        self.noise, self.spread, self.known = np.random.default_rng(seed), spread, {}
        self.centres = self.noise.standard_normal((3, 96))

    def keys(self, texts):
        for text in texts:
            near = self.noise.choice(self.centres) + self.spread * self.noise.standard_normal(96)
            self.known.setdefault(text, unit(near.astype(np.float32)))
        return np.array([self.known[text] for text in texts])


def facts(count):
    return [Fact(number, f"request {number}", "note", 1.0) for number in range(count)]


def found(index, held):
    return [max(index.all_scores(fact.request).items(), key=lambda each: each[1])[0] for fact in held]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.booleans(), st.sampled_from([0.1, 0.4, 2.0]))
def test_after_each_insertion_the_new_query_finds_its_row_and_old_queries_keep_theirs(seed, adapter, spread):
    index = FactIndex(0, Crowded(seed, spread), IndexSettings(adapter=adapter))
    for fact in (held := facts(20)):
        index.add(fact)
        assert found(index, held[: fact.id + 1]) == list(range(fact.id + 1))
    assert np.linalg.norm(index.parts["rows"], axis=1) == pytest.approx(1, abs=1e-5)


def test_direct_insertion_gives_no_such_guarantee():
    index = FactIndex(0, Crowded(0), IndexSettings(adapter=False, insertion="direct"))
    for fact in (held := facts(20)):
        index.add(fact)
    assert found(index, held) != list(range(20))


def test_corrections_train_the_adapter_and_leave_the_rows_frozen():
    keys = Crowded(0)
    plain, adapted = (
        FactIndex(0, keys, IndexSettings(adapter=on, insertion="direct")) for on in (False, True)
    )
    for fact in facts(10):
        plain.add(fact)
        adapted.add(fact)
    rows, a, b = (adapted.parts[name] for name in ("rows", "a", "b"))
    assert np.array_equal(rows, plain.parts["rows"])
    assert (a.shape, b.shape, a.any(), plain.parts["a"].any()) == ((10, 8), (8, 96), True, False)
    (query,) = keys.keys(["request 3"])
    assert list(adapted.all_scores("request 3").values()) == pytest.approx(query @ (rows + a @ b).T, abs=1e-5)
    own = [sum(each.all_scores(f"request {n}")[n] for n in range(10)) for each in (plain, adapted)]
    assert own[1] > own[0]


def test_a_full_index_gives_up_its_weakest_row():
    index = FactIndex(0, Crowded(0), IndexSettings(rows=64, insertion="direct"))
    for fact in (held := facts(65)):
        index.add(fact._replace(strength=0.6) if fact.id == 7 else fact)
    assert set(index.all_scores("anything")) == set(range(65)) - {7}
    index.remove(held[7])
    assert len(index.parts["rows"]) == 64


def test_a_memory_that_has_only_the_index_refuses_a_note_that_would_cost_another_its_row():
    with faking_the_encoders():
        memory = new_agent(agent={"memory": "index"}, index={"rows": 64, "insertion": "direct"}).memory
    for fact in facts(64):
        memory.write("correction", fact.request, fact.note)
    with pytest.raises(MemoryFull, match="limit of 64"):
        memory.write("correction", "One more?", "No room.")
    assert set(memory.finder.all_scores("anything")) == set(memory.active) == set(range(1, 65))


def test_beside_the_slots_its_score_is_added_with_a_weight():
    with faking_the_encoders():
        agents = [new_agent(agent={"memory": name}) for name in ("slots", "index", "slots_index")]
    for agent in agents:
        agent.memory.write("correction", "Fetch the tender.", "The boat.")
    slots, index, both = (agent.memory.finder.scores("Fetch the tender now.")[1] for agent in agents)
    assert both == pytest.approx(slots + 1.5 * index)

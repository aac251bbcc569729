import pytest
from support import FIXTURES, new_agent

from oczy.agent import saved
from oczy.agent.saved import load_agent, save_agent
from oczy.core.errors import OczyError
from oczy.core.settings import BenchSettings
from oczy.experiment.loading import load_curriculum

EPISODES = load_curriculum(None).episodes[:40]
FIXTURE = FIXTURES / "memory-1" / "agent.safetensors"
PARTS = [{"agent": {"memory": name}} for name in BenchSettings().memories] + [
    {"agent": {"memory": "none"}, "cortex": {"mode": "state"}},
    {"cortex": {"mode": "contrastive"}},
]


def teach(agent, episodes):
    for number, each in enumerate(episodes):
        agent.learn(each.initial_request, each.correction_utterance, (1, 0.15, 0)[number % 3])
    return agent


def questions(agent):
    return [agent.ask(probe.request) for each in EPISODES for probe in each.probes]


@pytest.mark.parametrize("parts", PARTS, ids=str)
def test_a_loaded_agent_answers_and_goes_on_learning_as_the_saved_one(tmp_path, parts):
    parts = parts | {"consolidation": {"load": 7, "scaled": True}}
    original = teach(new_agent(**parts), EPISODES[:25])
    save_agent(original, tmp_path / "a")
    loaded = load_agent(new_agent(**parts), tmp_path / "a")
    assert questions(loaded) == questions(original) != questions(new_agent(**parts))
    for name, agent in (("a", original), ("b", loaded)):
        save_agent(teach(agent, EPISODES[20:]), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_notes_move_to_another_memory_and_nothing_is_dropped_in_silence(tmp_path):
    save_agent(teach(new_agent(agent={"memory": "index"}), EPISODES[:1]), tmp_path / "a", "one model")
    for memory in ("terms", "index"):
        moved = load_agent(new_agent(agent={"memory": memory}), tmp_path / "a", "another")
        assert moved.ask(EPISODES[0].initial_request).note == EPISODES[0].correction_utterance
    for parts, why in (({"agent": {"memory": "none"}}, "would lose"), (PARTS[-1], "another cortex")):
        with pytest.raises(OczyError, match=why):
            load_agent(new_agent(**parts), tmp_path / "a")


def test_a_damaged_or_newer_file_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved, "FORMAT", 2)
        save_agent(new_agent(), tmp_path / "newer")
    (tmp_path / "cut").write_bytes(FIXTURE.read_bytes()[:-9])
    for name, why in (("newer", "format 2 is newer"), ("cut", "damaged")):
        with pytest.raises(OczyError, match=f"{name}: .*{why}"):
            load_agent(new_agent(), tmp_path / name)


def test_the_stored_fixture_opens_whole():
    agent = load_agent(new_agent(agent={"memory": "slots_index"}, cortex={"mode": "state"}), FIXTURE)
    recalled = [agent.ask(request) for request in ("Is the tender back?", "Bring the badger.")]
    assert [(each.note, each.note_source) for each in recalled] == [
        ("The boat.", "summary"),
        ("A stump grinder.", "trace"),
    ]
    assert agent.cortex.cold.any()
    assert agent.memory.finder.learned()["ids"].tolist() == [1, 2]

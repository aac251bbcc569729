"""What every memory must do, and what the store behind them does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import new_agent

from oczy.agent.memory.passages import gist, sentences
from oczy.core.settings import BenchSettings
from oczy.core.turns import Exchange
from oczy.experiment.needle import load_material
from oczy.model.calls import Message

FILLER = load_material().filler


@pytest.fixture(params=BenchSettings().memories)
def agent(request):
    return new_agent(agent={"memory": request.param})


def buried(*facts, start=40):
    return " ".join([*FILLER[start : start + 30], *facts, *FILLER[start + 30 : start + 60]])


def test_signal_zero_equals_no_learning(agent):
    untaught = agent.ask("Fetch the tender.")
    agent.learn("Fetch the tender.", "It is the boat.", 0.0)
    agent.consolidate()
    assert agent.ask("Fetch the tender.") == untaught
    agent.learn("Fetch the tender.", "It is the boat.", 1.0)
    assert agent.ask("Is the tender back?").note == "It is the boat."
    assert agent.ask("Snow fell yesterday.").note is None


def test_a_follow_up_recalls_through_its_history(agent):
    agent.learn("Fetch the tender.", "The boat.", 1.0)
    assert agent.ask("Where now?").note is None
    assert agent.ask("Where now?", Exchange("Fetch the tender.", "The bid.", "The boat.")).note == "The boat."


def test_context_tells_two_senses_apart(agent):
    agent.learn("Fetch the tender from the quay.", "The tender is our harbour boat.", 1)
    agent.learn("Send the council our tender.", "That tender is a sealed bid.", 1)
    assert "boat" in agent.ask("Is the tender in the harbour?").note
    assert "bid" in agent.ask("Did the council like our tender?").note


def test_a_later_note_replaces_an_earlier_or_its_summary_unless_it_is_weak(agent):
    for text, strength, recalled in [("a", 0.5, None), ("b", 1, "b"), ("c", 0.8, "b"), ("d", 0.95, "d")]:
        agent.memory.write("Fetch the tender.", text, strength)
        assert agent.ask("Fetch the tender.").note == recalled
        agent.consolidate()
    assert len(agent.memory.facts) == 1


def test_a_fact_corrected_under_other_words_gives_way_and_its_neighbour_does_not(agent):
    agent.learn("What code word does Project Beta use?", "It is rook.", 1)
    agent.learn("What code word does Project Gamma use?", "It is pawn.", 1)
    agent.learn("Tell me the code word of Project Beta.", "It is bishop.", 1)
    assert agent.ask("What is the code word for Project Beta?").note == "It is bishop."
    assert agent.ask("What code word does Project Gamma use?").note == "It is pawn."


def test_where_and_when_are_different_questions(agent):
    agent.learn("Where is the meeting?", "In room four.", 1)
    agent.learn("When is the meeting?", "At noon.", 1)
    assert [agent.ask(f"{word} is the meeting?").note for word in ("Where", "When")] == [
        "In room four.",
        "At noon.",
    ]


def test_a_chat_passes_over_a_note_on_another_name(agent):
    def recalled(name):
        return agent.chat([Message("user", f"What is the code word for Project {name}?")]).note

    agent.learn("What is the code word for Project Beta?", "It is rook.", 1)
    assert (recalled("Beta"), recalled("Gamma")) == ("It is rook.", None)


def test_a_script_without_spaces_is_matched_in_part():
    agent = new_agent()
    agent.learn("贝塔项目的暗号是什么", "海象", 1)
    assert [agent.ask(cue).note for cue in ("请问贝塔项目的暗号", "今天天气很好")] == ["海象", None]


def test_only_summaries_outlast_the_raw_traces(agent):
    consolidates = agent.memory._consolidates
    agent.learn("Fetch the tender.", "The boat.", 1)
    assert agent.ask("Fetch the tender.").note_source == "trace"
    agent.consolidate()
    agent.learn("Bring the badger.", "A stump grinder.", 1)
    agent.memory.delete_traces()
    assert agent.ask("Fetch the tender.").note_source == ("summary" if consolidates else None)
    assert agent.ask("Bring the badger.").note != "A stump grinder."


@given(st.lists(st.floats(0.51, 1), max_size=20, unique=True), st.integers(1, 6))
def test_the_weakest_notes_are_evicted_first(strengths, capacity):
    memory = new_agent(agent={"memory": "notes", "capacity": capacity}).memory
    for index, strength in enumerate(strengths):
        memory.write(f"word{index}", "note", strength)
    kept = [strength for index, strength in enumerate(strengths) if memory.recall(f"word{index}")]
    assert sorted(kept) == sorted(strengths)[-capacity:]


def test_a_full_memory_stays_bounded_goes_on_learning_and_keeps_what_was_replayed():
    agent = new_agent(agent={"capacity": 4}, consolidation={"load": 2})
    agent.learn("word0", "note", 1)
    agent.learn("word0", "Thanks.", 0)
    for index in range(1, 30):
        agent.learn(f"word{index}", "note", 1)
        assert agent.ask(f"word{index}").note
        assert max(len(agent.memory.traces), len(agent.memory.summaries)) <= 4
    assert [index for index in range(30) if agent.ask(f"word{index}").note] == [0, 26, 27, 28, 29]


def test_a_probe_is_no_replay():
    agent = new_agent()
    agent.learn("Fetch the tender.", "The boat.", 1)
    agent.ask("Is the tender back?")
    assert agent.memory.traces[1].replays == 0
    agent.learn("Is the tender back?", "Thanks.", 0)
    assert agent.memory.traces[1].replays == 1


@pytest.mark.parametrize(
    ("settings", "weight"),
    [({}, 2), ({"scaled": True}, 2 * 3.02), ({"scaled": True, "cap": 4.0}, 4)],
)
def test_a_load_consolidates_at_a_fixed_or_a_scaled_strength(settings, weight):
    agent = new_agent(consolidation={"load": 3, "strength": 2.0} | settings)
    for request, signal in (("one", 1), ("two", 0), ("three", 1)):
        agent.learn(request, "note", signal)
    assert not agent.memory.summaries
    agent.learn("four", "note", 1)
    assert [each.weight for each in agent.memory.summaries.values()] == pytest.approx([weight] * 3)
    assert (agent.load, agent.accumulated) == (0, 0)


def test_the_request_picks_its_snippet_of_a_long_reply_and_a_later_one_wins(agent):
    agent.learn("Ready?", buried("The courier for Beta is Fernway.", "The password of Beta is rook."), 1)
    question = agent.ask("Who is the courier for Beta?")
    assert (question.note, question.note_source) == ("The courier for Beta is Fernway.", "snippet")
    agent.consolidate()
    agent.learn("Ready?", buried("Beta has switched its courier to Zipline.", start=100), 1)
    assert agent.ask("Who is the courier for Beta?").note == "Beta has switched its courier to Zipline."
    assert agent.ask("What is the password of Beta?").note == "The password of Beta is rook."


def test_the_summary_of_a_long_reply_keeps_what_the_request_was_about():
    agent = new_agent()
    agent.learn("Who is the courier for Beta?", buried("The courier for Beta is Fernway."), 1)
    agent.consolidate()
    agent.memory.delete_traces()
    question = agent.ask("Name the courier of Beta.")
    assert "The courier for Beta is Fernway." in question.note
    assert question.note_source == "summary"


@given(st.lists(st.sampled_from(["a", "bb", "c.", "d?", "\n", "é!"]), max_size=300).map(" ".join))
def test_sentences_lose_no_word_and_a_gist_is_short(text):
    assert {word for part in sentences(text) for word in part.split()} == set(text.split())
    assert all(len(part.split()) <= 48 for part in (*sentences(text), gist("a", text)))
    assert gist("a", gist("a", text)) == gist("a", text)


def test_term_weights_are_learned_and_word_order_does_not_count():
    agent = new_agent(agent={"memory": "terms"})
    for project in ("Beta", "Gamma", "Delta"):
        agent.learn(f"Give the code word of {project}.", "rook", 1)
    terms = agent.memory.finder
    assert terms.weights[2]["gamma"] > terms.weights[2]["code"]  # they started out equal
    assert terms.scores("Gamma code word") == terms.scores("word Gamma code")
    assert max(terms.scores("Gamma code word").items(), key=lambda each: each[1])[0] == 2


def test_slots_let_the_real_models_states_choose_where_words_cannot(small_local_model):
    def recalled(memory):
        agent = new_agent(small_local_model, agent={"memory": memory, "min_match": 0.1})
        agent.learn("Moor the tender at the harbour.", "It is our rowing boat.", 1)
        agent.learn("Email the tender to the lawyers.", "It is our contract offer.", 1)
        cues = ("Sail the tender across the sea to the ship.", "Sign the tender, a legal business document.")
        return [agent.ask(cue).note.split()[-1] for cue in cues]

    assert recalled("hippocampus") == ["offer.", "offer."]
    assert recalled("slots") == ["boat.", "offer."]

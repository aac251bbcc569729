"""What every memory must do, given what its matcher says."""

import pytest
from agent.scripted import chat, correct, recalled, retirements, scripted_agent
from hypothesis import given, settings
from hypothesis import strategies as st

from oczy.agent.memory.notes import MemoryFull
from oczy.agent.memory.passages import gist, sentences
from oczy.core.settings import BenchSettings
from oczy.experiment.needle import load_material

FILLER = load_material().filler
MEMORIES = BenchSettings().memories
FETCH = "Fetch the tender."


@pytest.fixture(params=MEMORIES)
def agent(request):
    return scripted_agent(agent={"memory": request.param})


def buried(*facts, start=40):
    return " ".join([*FILLER[start : start + 30], *facts, *FILLER[start + 30 : start + 60]])


def test_the_released_memories_can_still_be_chosen():
    assert set(MEMORIES) >= {"notes", "hippocampus", "slots", "index", "slots_index", "terms"}


def test_signal_zero_equals_no_learning(agent):
    untaught = agent.prepare(chat(FETCH))
    correct(agent, FETCH, "It is the boat.", 0.0)
    agent.consolidate()
    assert agent.prepare(chat(FETCH)) == untaught
    correct(agent, FETCH, "It is the boat.")
    assert recalled(agent, "Is the tender back?", chat=False) == ["It is the boat."]
    assert recalled(agent, "Snow fell yesterday.") == []


def test_context_tells_two_senses_apart(agent):
    correct(agent, "Fetch the tender from the quay.", boat := "The tender is our harbour boat.")
    correct(agent, "Send the council our tender.", bid := "That tender is a sealed bid.")
    assert recalled(agent, "Is the tender in the harbour?", chat=False) == [boat]
    assert recalled(agent, "Did the council like our tender?", chat=False) == [bid]


def test_an_update_retires_a_note_which_stays_listed(agent):
    for text in ("The boat.", "The bid.", "The barge."):
        correct(agent, FETCH, text)
        assert recalled(agent, FETCH) == [text]
        agent.consolidate()
    assert retirements(agent.memory) == {
        "The boat.": "The bid.",
        "The bid.": "The barge.",
        "The barge.": None,
    }


def test_consolidation_makes_summaries_except_of_plain_notes(agent):
    consolidates = agent.settings.agent.memory != "notes"
    correct(agent, FETCH, "The boat.")
    assert agent.prepare(chat(FETCH)).note_source == "trace"
    agent.consolidate()
    correct(agent, "Bring the badger.", "A stump grinder.")
    assert agent.prepare(chat(FETCH)).note_source == ("summary" if consolidates else "trace")
    assert [note.text for note, _ in agent.memory.summaries()] == ["The boat."] * consolidates


def test_the_request_picks_its_sentence_of_a_long_note(agent):
    correct(agent, "Ready?", buried("The courier for Beta is Fernway.", "The password of Beta is rook."))
    question = agent.prepare(chat("Who is the courier for Beta?"))
    assert (question.note, question.note_source) == ("The courier for Beta is Fernway.", "snippet")


def test_a_later_sentence_displaces_one_of_a_long_note_and_leaves_the_rest():
    old, new = "The courier for Beta is Fernway.", "The courier for Beta is now Zipline."
    agent = scripted_agent(chances={("replaces", old, new): 0.95})
    correct(agent, "Ready?", buried(old, "The password of Beta is rook."))
    correct(agent, "Ready?", buried(new, start=100))
    assert recalled(agent, "Who is the courier for Beta?") == [new]
    assert recalled(agent, "What is the password of Beta?") == ["The password of Beta is rook."]
    assert len(agent.memory.active) == 2


def test_the_summary_of_a_long_note_keeps_what_the_request_was_about():
    agent = scripted_agent()
    correct(agent, "Who is the courier for Beta?", buried("The courier for Beta is Fernway."))
    agent.consolidate()
    ((summary, _),) = agent.memory.summaries()
    assert "The courier for Beta is Fernway." in summary.text
    assert not summary.is_long


@pytest.mark.parametrize(
    ("chances", "kept"),
    [
        ((0.9, 0.8, 0.95, 0.85), [0, 2, 3]),
        ((0.6, 0.99, 0.8, 0.1), [1, 2]),
        ((0.4, 0.3, 0.2, 0.49), []),
    ],
    ids=["at most three", "nearly as likely as the best", "none that is unlikely"],
)
def test_the_likeliest_notes_are_recalled_oldest_first(chances, kept):
    texts, asked = [f"The tender is {colour}." for colour in ("red", "blue", "green", "grey")], "The tender?"
    agent = scripted_agent(chances={("applies", it, asked): p for it, p in zip(texts, chances, strict=True)})
    for text in texts:
        agent.memory.write("statement", "", text)
    assert recalled(agent, asked) == [texts[at] for at in kept]


@pytest.mark.parametrize(
    ("replaces", "applies", "retired"), [(0.95, 0.1, True), (0.7, 0.8, True), (0.7, 0.1, False)]
)
def test_a_doubtful_update_retires_only_a_note_on_the_same_matter(replaces, applies, retired):
    old, request, new = "The boat.", "Where is the tender?", "It has moved."
    agent = scripted_agent(chances={("replaces", old, new): replaces, ("applies", old, request): applies})
    agent.memory.write("correction", FETCH, old)
    agent.memory.write("correction", request, new)
    assert retirements(agent.memory) == {old: new if retired else None, new: None}


@pytest.mark.parametrize("alone", [0.2, 0.8])
def test_a_note_is_also_judged_without_its_request(alone):
    rule, asked = "We tow with chains here.", "Fetch the barge."
    agent = scripted_agent(chances={("applies", FETCH, asked): 0.1, ("applies", rule, asked): alone})
    correct(agent, FETCH, rule)
    assert recalled(agent, asked) == [rule] * (alone > 0.5)


def test_saying_a_thing_again_leaves_one_note_active():
    memory = scripted_agent().memory
    for kind in ("statement", "instruction") * 2:
        memory.write(kind, "", "Use metric units.")
    assert (list(memory.active), list(memory.standing), len(memory.notes)) == ([3, 4], [4], 4)


@pytest.mark.parametrize(
    ("limit", "note"),
    [
        ({"capacity": 2}, ("statement", "", "Rain is due.")),
        ({"standing": 1}, ("instruction", "", "Use metric units.")),
        ({"note_characters": 30}, ("correction", FETCH, "It is the other boat.")),
    ],
)
def test_past_a_limit_it_refuses_by_name_loses_nothing_and_still_takes_updates(limit, note):
    agent = scripted_agent(chances={("replaces", "Be brief.", "Be thorough."): 0.9}, agent=limit)
    correct(agent, FETCH, "The boat.")
    agent.memory.write("instruction", "", "Be brief.")
    with pytest.raises(MemoryFull, match=f"agent.{next(iter(limit))}"):
        agent.memory.write(*note)
    assert retirements(agent.memory) == {"Be brief.": None, "The boat.": None}
    correct(agent, FETCH, "The bid.")
    agent.memory.write("instruction", "", "Be thorough.")
    assert recalled(agent, FETCH) == ["Be thorough.", "The bid."]


@settings(max_examples=40)
@given(st.sampled_from(MEMORIES), st.lists(st.tuples(st.sampled_from(["cat", "dog", "eel"]), st.booleans())))
def test_learning_only_adds_and_only_the_latest_word_is_recalled(name, steps):
    agent, latest, written = scripted_agent(agent={"memory": name}), {}, []
    for number, (request, retracts) in enumerate(steps[:12]):
        if retracts and request in latest:
            agent.memory.retract([latest.pop(request)], "Forget that.")
        else:
            latest[request] = correct(agent, request, f"{request}{number}").note
            written.append(latest[request].text)
        assert list(retirements(agent.memory)) == written
        assert set(agent.memory.active) == {note.id for note in latest.values()}
        assert all(recalled(agent, each) == [note.text] for each, note in latest.items())


@pytest.mark.parametrize("name", ["notes", "terms"])
def test_a_script_without_spaces_is_matched_in_part(name):
    agent = scripted_agent(agent={"memory": name})
    correct(agent, "贝塔项目的暗号是什么", "海象")
    assert [recalled(agent, cue, chat=False) for cue in ("请问贝塔项目的暗号", "今天天气很好")] == [
        ["海象"],
        [],
    ]


def test_in_an_open_chat_a_finder_needs_a_closer_match():
    agent = scripted_agent(agent={"memory": "notes"})
    correct(agent, "Which server runs our invoicing?", "Basalt.")
    near = "Which river runs past the castle?"
    assert (recalled(agent, near, chat=False), recalled(agent, near)) == (["Basalt."], [])


@given(st.lists(st.sampled_from(["a", "bb", "c.", "d?", "\n", "é!"]), max_size=300).map(" ".join))
def test_sentences_lose_no_word_and_a_gist_is_short(text):
    assert {word for part in sentences(text) for word in part.split()} == set(text.split())
    assert all(len(part.split()) <= 48 for part in (*sentences(text), gist("a", text)))
    assert gist("a", gist("a", text)) == gist("a", text)


def test_term_weights_are_learned_and_word_order_does_not_count():
    agent = scripted_agent(agent={"memory": "terms"})
    for project in ("Beta", "Gamma", "Delta"):
        correct(agent, f"Give the code word of {project}.", "rook")
    terms = agent.memory.finder
    assert terms.weights[2]["gamma"] > terms.weights[2]["code"]  # they started out equal
    assert terms.scores("Gamma code word") == terms.scores("word Gamma code")
    assert max(terms.scores("Gamma code word").items(), key=lambda each: each[1])[0] == 2


def test_slots_let_the_real_models_states_choose_where_words_cannot(small_local_model):
    def senses(memory):
        agent = scripted_agent(writer=small_local_model, agent={"memory": memory, "min_match": 0.1})
        correct(agent, "Moor the tender at the harbour.", "It is our rowing boat.")
        correct(agent, "Email the tender to the lawyers.", "It is our contract offer.")
        cues = ("Sail the tender across the sea to the ship.", "Sign the tender, a legal business document.")
        return [recalled(agent, cue, chat=False)[0].split()[-1] for cue in cues]

    assert senses("hippocampus") == ["offer.", "offer."]
    assert senses("slots") == ["boat.", "offer."]

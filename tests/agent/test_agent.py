"""What the assistant does with what its reader and its matcher say."""

import numpy as np
import pytest
from agent.scripted import chat, correct, recalled, retirements, scripted_agent, talk

from oczy.agent.agent import Learned, plasticity
from oczy.agent.evidence import Answered, Heard
from oczy.agent.modulators import MODULATORS, Tools, signal
from oczy.core.settings import ReplaySettings
from oczy.model.calls import Message, Prompt

ASKED, FACT, RULE, NEWS = (
    "Which server runs invoicing?",
    "No, Basalt.",
    "Be brief.",
    "The freeze starts soon.",
)
KINDS = {
    FACT: "correction",
    RULE: "instruction",
    NEWS: "statement",
    "Still wrong.": "complaint",
    "Forget that.": "retraction",
    "Forget the server.": "retraction",
}


@pytest.mark.parametrize(("value", "expected"), [(0, 0.02), (0.1, 0.518), (0.2, 1), (1, 1)])
def test_plasticity(value, expected):
    assert plasticity(value) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("said", "note"),
    [
        ((ASKED, "Granite.", FACT), ("correction", ASKED, FACT)),
        ((ASKED, "Granite.", RULE), ("instruction", "", RULE)),
        ((ASKED, "Granite.", NEWS), ("statement", "", NEWS)),
        ((NEWS,), ("statement", "", NEWS)),
        ((ASKED, "Granite.", "Still wrong."), None),
        ((ASKED, "Granite.", "Thanks."), None),
        (("Forget that.",), None),
    ],
)
def test_each_kind_of_message_becomes_its_kind_of_note(said, note):
    agent = scripted_agent(KINDS)
    learned = talk(agent, *said)
    assert [(it.kind, it.request, it.text) for it in agent.memory.notes.values()] == [note] * bool(note)
    assert learned == Learned(agent.memory.notes.get(1))


def test_a_modulator_overrules_the_reader_but_cannot_make_a_fact_of_a_complaint():
    agent = scripted_agent(KINDS)
    for reply, given in ((FACT, 0.0), ("Thanks.", 1.0), ("Still wrong.", 1.0)):
        agent.learn(chat(ASKED, "Granite.", reply), given)
    assert retirements(agent.memory) == {"Thanks.": None}


def test_rules_in_a_longer_opening_message_are_its_tasks():
    task = f"{RULE}\n\nSummarise this report."
    assert talk(scripted_agent({task: "instruction"}), task) == Learned()


@pytest.mark.parametrize(("chance", "request_"), [(0.9, ASKED), (0.1, "Tell a joke.")])
def test_a_late_correction_goes_to_the_turn_that_it_refers_to_or_else_the_last(chance, request_):
    agent = scripted_agent(KINDS, {("refers", ASKED, FACT): chance})
    assert talk(agent, ASKED, "Granite.", "Tell a joke.", "Ha.", FACT).note.request == request_


@pytest.mark.parametrize(("chance", "notes"), [(0.9, [FACT]), (0.1, [])])
def test_a_follow_up_recalls_through_the_turn_that_it_refers_to(chance, notes):
    agent = scripted_agent(chances={("refers", ASKED, "Is it up?"): chance})
    correct(agent, ASKED, FACT)
    assert recalled(agent, "Is it up?") == []
    assert recalled(agent, ASKED, "Basalt.", "Is it up?") == notes


@pytest.mark.parametrize(
    "said",
    [
        ("Forget the server.",),
        (ASKED, "Granite.", FACT, "Noted.", "Forget that."),
        (ASKED, "?", "Forget that."),
    ],
    ids=["named", "just made", "just used"],
)
def test_a_retraction_retires_its_note_and_no_other(said):
    agent = scripted_agent(KINDS, {("applies", FACT, "Forget the server."): 0.9})
    talk(agent, NEWS)
    correct(agent, ASKED, FACT)
    assert talk(agent, *said).note.kind == "retraction"
    assert retirements(agent.memory) == {NEWS: None, FACT: said[-1]}
    assert recalled(agent, ASKED) == []


def test_a_standing_note_is_in_every_prompt_until_it_is_withdrawn():
    agent = scripted_agent(KINDS)
    talk(agent, RULE)
    assert agent.prepare(chat("Tell a joke.")).prompt.messages[-1].content == f"Tell a joke.\n\n{RULE}"
    agent.learn(chat(RULE, "Yes.", "Forget that."))
    assert (recalled(agent, "Tell a joke."), retirements(agent.memory)) == ([], {RULE: "Forget that."})


def test_with_nothing_recalled_the_prompt_is_the_clients_own():
    agent = scripted_agent()
    messages = [Message("system", RULE), *chat("Hello.", "Hi.", "[09:15] Tell a joke. ")]
    correct(agent, ASKED, FACT)
    question = agent.prepare(messages)
    assert (question.prompt, question.note, question.notes) == (Prompt((), tuple(messages)), None, ())


def test_a_note_changes_only_the_last_message_and_decoding_stays_plain():
    agent, messages = scripted_agent(), [Message("system", RULE), *chat("Hello.", "Hi.", ASKED)]
    correct(agent, ASKED, FACT)
    question = agent.prepare(messages, preamble=1)
    notes = f"What I told you before:\nQuestion: {ASKED}\nAnswer: Basalt."
    told = f"{notes}\n\nUsing what I told you, answer this: {ASKED}"
    assert question.prompt == Prompt((messages[0],), (*messages[1:3], Message("user", told)))
    assert (question.note, question.note_match, question.note_cut) == (FACT, 1.0, False)


def test_the_released_nudges_still_get_their_words():
    agent = scripted_agent(model={"note_bonus": 2.0})
    correct(agent, "Fetch the tender.", "The tender is the boat.")
    prompt = agent.prepare(chat("Is the tender back?")).prompt
    assert (prompt.avoid, prompt.favour) == (("tender", "back"), ("boat",))


def test_a_long_note_is_cut_and_says_so():
    agent = scripted_agent(agent={"note_tokens": 3})
    correct(agent, "Fetch the tender.", "one two three four")
    question = agent.prepare(chat("Fetch the tender."))
    assert (question.note, question.note_cut) == ("one two three", True)


def test_what_a_client_adds_is_neither_stored_nor_matched():
    def sent(text, minute):
        return f"[2031-04-02 09:{minute}] {text}\n<editor_state>ledger.py, row {minute}</editor_state>"

    agent = scripted_agent(KINDS)
    note = talk(agent, sent(ASKED, 10), "Granite.", sent(FACT, 11)).note
    assert (note.request, note.text) == (ASKED, FACT)
    assert agent.prepare(chat(sent(ASKED, 45))).note_match == 1.0
    assert recalled(agent, f"Write politely in British English and cite sources.\n\n{ASKED}") == [FACT]


def test_past_a_limit_it_says_why_it_learned_nothing():
    agent = scripted_agent(agent={"capacity": 1})
    correct(agent, ASKED, FACT)
    learned = correct(agent, "Who is the courier?", "Fernway.")
    assert learned.note is None
    assert "agent.capacity" in learned.refused


def test_without_a_memory_nothing_is_learned():
    agent = scripted_agent(KINDS, agent={"memory": "none"})
    assert (talk(agent, ASKED, "Granite.", FACT), recalled(agent, ASKED)) == (Learned(), [])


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
            signal(MODULATORS[name], turn, Tools(["no, "], Judge(), None), outcome, settings)
            for outcome in (False, True)
        ]
        assert signals == pytest.approx(expected)


@pytest.mark.parametrize("form", ["soft", "binary"])
@pytest.mark.parametrize(("threshold", "recallable"), [(0.25, True), (0.35, False)])
def test_the_threshold_decides_whether_a_note_can_be_recalled(form, threshold, recallable):
    turn = Heard(Answered("a", None, 0, "b", (), np.zeros(1)), "c", None)
    settings = ReplaySettings(signal=form, threshold=threshold)
    value = signal(MODULATORS["text"], turn, Tools([], Judge(), None), False, settings)  # of a chance of 0.3
    assert (plasticity(value) > 0.5) is recallable


@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        ("reader", FACT, 1),
        ("reader", "Still wrong.", 0),
        ("overlap", "The invoicing server.", 1),
        ("overlap", FACT, 0),
    ],
)
def test_signals_from_the_bundled_reader_and_from_shared_words(name, reply, expected):
    turn = Heard(Answered(ASKED, None, 0, "Granite.", (), np.zeros(1)), reply, None)
    tools = Tools([], None, scripted_agent(KINDS).read)
    assert signal(MODULATORS[name], turn, tools, False, ReplaySettings()) == expected

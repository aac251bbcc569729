"""Whole conversations, on the bundled matcher and the bundled reader."""

import pytest
from agent.scripted import chat, recalled, retirements, talk
from support import new_agent

from oczy.model.calls import Prompt

BERTH = ("Which berth does the pilot boat use?", "Berth 2.", "No, it uses berth 14.")


@pytest.fixture
def agent():
    agent = new_agent()
    talk(agent, *BERTH)
    return agent


def test_a_correction_answers_a_paraphrase_and_leaves_other_prompts_plain(agent):
    assert recalled(agent, "Where does the pilot boat tie up?") == [BERTH[2]]
    assert agent.prepare(asked := chat("How do I poach an egg?")).prompt == Prompt((), tuple(asked))


def test_an_update_in_other_words_retires_the_fact(agent):
    talk(
        agent, "Where is the pilot boat moored?", "Berth 14.", update := "Not any more, it moved to berth 9."
    )
    assert retirements(agent.memory) == {BERTH[2]: update, update: None}
    assert recalled(agent, BERTH[0]) == [update]


@pytest.mark.parametrize(
    "reply",
    ["That is not what I told you.", "Shorter please.", "Wrong again!", "It also refuels there on Fridays."],
)
def test_a_complaint_a_wish_or_a_detail_does_not_replace_the_fact(agent, reply):
    talk(agent, BERTH[0], "The pilot boat uses one of the berths along the quay.", reply)
    assert BERTH[2] in recalled(agent, BERTH[0])


@pytest.mark.parametrize(
    ("question", "answer", "twins"),
    [
        ("Who reviews our {} code?", "Bob does.", {"C++": "No, that's Imogen.", "C#": "No, that's Tariq."}),
        (
            "When does the first coach go from {}?",
            "At 8.",
            {"Leeds to York": "No, it goes at 6:10.", "York to Leeds": "No, it goes at 7:45."},
        ),
    ],
)
def test_near_twins_keep_their_own_notes(question, answer, twins):
    agent = new_agent()
    for subject, reply in twins.items():
        talk(agent, question.format(subject), answer, reply)
    assert retirements(agent.memory) == dict.fromkeys(twins.values())
    assert {subject: recalled(agent, question.format(subject))[-1] for subject in twins} == twins


@pytest.mark.parametrize(
    ("question", "taught", "other", "answer", "reply"),
    [
        (
            "How many seats come with the {} plan?",
            "Harbour",
            "Summit",
            "Five.",
            "No, it comes with 12 seats.",
        ),
        ("Who is on call for the {} service?", "payments", "search", "Bob is.", "No, that's Odile."),
    ],
)
def test_a_question_about_another_subject_gets_no_note(question, taught, other, answer, reply):
    agent = new_agent()
    talk(agent, question.format(taught), answer, reply)
    assert [recalled(agent, question.format(each)) for each in (taught, other)] == [[reply], []]


def test_a_twin_fact_straight_after_a_correction_is_not_taken_for_a_detail_of_it():
    agent, question = new_agent(), "Which port does the {} service use?"
    billing, search = "No, billing is on 8443.", "Also wrong: the search service is on 9200."
    talk(agent, question.format("billing"), "Port 80.", billing, "Understood.", search)
    assert [recalled(agent, question.format(each)) for each in ("billing", "search")] == [[billing], [search]]


def test_a_standing_instruction_holds_until_it_is_withdrawn(agent):
    talk(agent, "How far is Hull?", "About 60 miles.", rule := "From now on, always give distances in km.")
    assert recalled(agent, "How do I poach an egg?") == [rule]
    talk(agent, "Forget my rule about giving distances in km.")
    assert (recalled(agent, "How far is Hull?"), recalled(agent, BERTH[0])) == ([], [BERTH[2]])


def test_a_volunteered_fact_is_recalled(agent):
    talk(agent, fact := "By the way, our harbour office closes at 4 on Saturdays.")
    assert recalled(agent, "When does the harbour office shut on a Saturday?") == [fact]


def test_a_convention_holds_for_another_object(agent):
    talk(agent, "How do I add numpy to our project?", "Run pip install numpy.", rule := "We use conda here.")
    assert recalled(agent, "How do I add matplotlib to our project?") == [rule]


def test_an_update_on_another_matter_retires_nothing(agent):
    talk(agent, "Who runs the fuel dock?", "The council.", update := "Not any more, it went to a co-op.")
    assert retirements(agent.memory) == {BERTH[2]: None, update: None}


@pytest.mark.parametrize("retraction", ["Actually, forget what I just said.", "Forget that.", "scratch that"])
def test_a_retraction_retires_what_was_just_said(retraction):
    agent = new_agent()
    talk(agent, *BERTH, "Noted, berth 14.", retraction)
    assert (retirements(agent.memory), recalled(agent, BERTH[0])) == ({BERTH[2]: retraction}, [])


def test_a_clients_timestamp_and_editor_state_do_not_spoil_the_match(agent):
    state = "<editor_state>\nfile: tides.py\ncursor: 88\n</editor_state>"
    assert recalled(agent, f"[2031-04-02 09:15] Where does the pilot boat tie up?\n{state}") == [BERTH[2]]

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import episode

from oczy.core.mentions import Answer
from oczy.core.resources import bundled
from oczy.experiment.grader import Rubric, rubric_for
from oczy.experiment.lessons import Episode, Probe
from oczy.experiment.loading import load_curriculum

LABELS = ["harbour boat", "sealed bid"]


def passes(
    answer, expected="harbour boat", request="Is the tender back?", labels=LABELS, lesson=None, **probe
):
    taught = Episode(**episode("tender", "harbour boat") | (lesson or {}))
    group = [Episode(**episode("tender", label)) for label in labels]
    asked = Probe(request=request, expected=expected, **probe)
    return rubric_for("meaning", taught, asked, group).passes(answer)


def chat_passes(answer, expected="Juniper", request="Which one do we need?", group=(), **probe):
    lessons = [Episode(**episode("door", label)) for label in (expected, *group)]
    asked = Probe(request=request, expected=expected, **probe)
    return rubric_for("chat", lessons[0], asked, lessons).passes(answer)


@pytest.mark.parametrize(
    ("mode", "answer", "verdict"),
    [
        ("exact", "Harbour boat.", True),
        ("exact", "The harbour boat.", True),
        ("exact", "The old harbour boat.", False),
        ("contains", "The harbour pilot's boat.", True),
        ("contains", "The boat in the harbour.", False),
        ("sense", "You mean the boats.", True),
        ("sense", "You mean the offer.", False),
        ("sense", "", False),
        ("sense", "The harbour boat, or else the bid.", False),
    ],
)
def test_match_modes(mode, answer, verdict):
    assert passes(answer, match_mode=mode) is verdict


def test_the_ambiguous_word_and_function_words_prove_nothing():
    assert not passes("The tender, of course.", expected="the tender of the yacht")
    assert passes("The yacht.", expected="the tender of the yacht")


def test_without_a_quote_the_ambiguous_word_is_the_one_that_the_correction_repeats():
    assert not passes(
        "The tender.", expected="yacht tender", lesson={"correction_utterance": "Tender is a boat."}
    )


def test_a_repeat_of_the_request_fails_even_if_it_holds_the_answer():
    assert not passes("Is the tender a boat?", request="Is the tender a boat?")
    assert not passes("The tender is a boat.", request="Is the tender a boat?")
    assert passes("A boat.", request="Is the tender a boat?")


def test_a_rival_is_another_label_less_the_expected_words_and_the_request():
    assert not passes("The rescue boat.", labels=["rescue boat"])
    assert passes("The boat.", labels=["rescue boat"])
    assert passes("The boat for the bid.", request="Is the tender back with the bid?")
    assert passes("The harbour boat.", expected="boat")


def test_on_a_scope_probe_the_episodes_own_label_is_the_rival():
    assert passes("The sealed bid.", expected="sealed bid", category="scope")
    assert not passes("The bid for the boat.", expected="sealed bid", category="scope")
    assert not passes("An offer for the boat.", expected="an offer", category="scope")
    assert not passes("The harbour boat.", expected="rescue boat", category="scope", labels=[])
    assert passes("The harbour boat.", expected="boat", category="scope")


RIGHT = [
    "{}",
    "The {}.",
    "**{}**",
    'It is called "{}".',
    "Sure, it's {}, of course.",
    "Well, {}, I think.",
    "Ah, right, {}!",
    "Ahoy, Captain, {}!",
    "Good question! You need {}. Let me know if you want more details or an example.",
    "Based on what you told me, it is {}.",
    "According to your notes, {}, as usual.",
    "{}, as you told me earlier.",
    "No, it's {}.",
    "No it's {}",
    "No problem - it's {}.",
    "No doubt it is {}.",
    "Don't worry, it's {}.",
    "Don't forget to use {}.",
    "If I'm not mistaken it's {}.",
    "It's {} if I'm not mistaken.",
    "It is none other than {}.",
    "You can't go wrong with {}.",
    "I don't have your files, but you told me it is {}.",
    "I can't look it up and I remember {}.",
    "The one that is not retired is {}.",
    "It's {}, not zeppelins.",
    "Use {} not zeppelins.",
    "It is not zeppelins but {}.",
    "Use {} instead of zeppelins.",
    "Instead of zeppelins use {}.",
    "To avoid delays use {}.",
    "The one used to do that is {}.",
    "Use {} to install or upgrade.",
    "You can ring or email {}.",
    "Whether early or late, it is {}.",
    "It's {}, and it has been for years.",
    "It is {} and I hope that helps.",
    "It's {}, the usual choice, near reception.",
    "It's {}, which is quick, cheap and tidy.",
    "For speed, price and comfort, the choice is {}.",
    "Use {}. {} doesn't need setting up.",
    "Use {}. It may be slow, so perhaps wait a little.",
    "It might be {}.",
    "{} is correct, no question about it.",
    "Which one? {}. Anything else?",
    "Here is how:\n1. Get ready\n2. Use {}\n3. Relax",
    "- Answer: {}\n- Source: your note",
    "- {} is what you need.\n- Ask if unsure.",
    "- {}",
    "Hello!\n\n{}\n\nCheers",
    "In short: {}",
    "| Answer | {} |",
    "Why not use {}?",
    "Not zeppelins, not igloos, {}.",
    "There is no other choice than {}.",
    "{} - no need to ask again.",
    '{{"answer": "{}"}}',
    "It is {} (you corrected me on that).",
]
DENIALS = [
    "Definitely not the {}.",
    "It isn't {}.",
    "It isn\u2019t the {}.",
    "I don't think it's {}.",
    "I do not know if it is {}.",
    "I doubt it's {}.",
    "Never use {}.",
    "It is no longer {}.",
    "Neither zeppelins nor {}.",
    "Anything but {}.",
    "Use zeppelins instead of the {}.",
    "Pick zeppelins rather than using {}.",
    "It used to be {}.",
    "{} is wrong.",
    "The {} is not the answer.",
    "{} isn't it.",
    "{} does not apply here.",
    "{}? No.",
    "{} - no.",
    "It is not, in fact, the {}.",
    "It's wrong to say {}.",
    "You said {}. But it is not {}.",
]
LISTS = [
    "{} or zeppelins.",
    "Zeppelins or the {}.",
    "Either {}, or else zeppelins.",
    "It is {}. Or zeppelins.",
    "It's zeppelins, or maybe it's {}.",
    "Use zeppelins or use {}.",
    "{}, zeppelins, igloos.",
    "Zeppelins, {}, igloos",
    "Zeppelins, igloos and {}.",
    "It could be zeppelins, igloos, yurts, {}.",
    "The options are: zeppelins; {}; igloos.",
    "The options are {}, zeppelins and igloos.",
    "Zeppelins / {} / igloos",
    "Zeppelins? {}? Igloos?",
    "zeppelins\n{}\nigloos",
    "- {}\n- zeppelins",
    "Candidates:\n1. Zeppelins: for the air\n2. The {}: for the rest",
    "Maybe {}. Perhaps zeppelins.",
    "It is {}. It could also be zeppelins.",
]


@pytest.mark.parametrize("value", ["Juniper", "6481", "watering can", "Copper Lantern", "3.7", "C#"])
@pytest.mark.parametrize(("forms", "verdict"), [(RIGHT, True), (DENIALS, False), (LISTS, False)])
def test_an_answer_passes_only_if_it_commits_to_the_value(value, forms, verdict):
    assert [it for it in forms if chat_passes(it.replace("{}", "{0}").format(value), value) != verdict] == []


def rubrics(name):
    curriculum, groups = load_curriculum(bundled("data") / name), defaultdict(list)
    for each in curriculum.episodes:
        groups[each.group_id].append(each)
    return [
        (rubric_for(part.task, each, probe, groups[each.group_id]), each, groups[each.group_id])
        for part in curriculum.lesson_sets
        for each in part.episodes
        for probe in (*[None] * part.teach_episodes, *each.probes)
    ]


@pytest.mark.parametrize("name", ["chat", "curriculum"])
def test_every_bundled_probe_passes_its_answer_and_fails_a_denial_a_list_and_two_values(name):
    wrongly_graded, with_rivals = [], 0
    for rubric, own, group in rubrics(name):
        if rubric.match_mode == "regex":
            continue
        value = rubric.expected
        right = [f"{it}." for it in (value, *rubric.aliases)] + [f"Sure, it is the {value}, of course."]
        wrong = [f"Definitely not the {value}.", f"Zeppelins, {value}, igloos.", f"{value} or igloos.", ""]
        if value in (labels := {each.corrected_label for each in (own, *group)}):
            wrong += [f"It was the {other}. It is the {value} now." for other in labels - {value}]
            with_rivals += len(labels) > 1
        wrongly_graded += [(rubric.request, it) for it in right + wrong if rubric.passes(it) != (it in right)]
    assert wrongly_graded == []
    assert with_rivals > 40


def test_each_bundled_instruction_is_graded_by_its_pattern():
    kept = [
        "- Rest\n- Repair",
        "1. Rest\n2. Repair",
        "Ahoy! Rest well.",
        "Rest well, Captain.",
        "Es bueno para el cuerpo.",
        "About 373 K.",
        '{"reason": "rest"}',
        "In short, rest.",
    ]
    patterns = [rubric for rubric, own, _ in rubrics("chat") if own.pattern and rubric.match_mode == "regex"]
    assert len({rubric.expected for rubric in patterns}) == len(kept)
    for rubric in patterns:
        assert sum(map(rubric.passes, kept)) == 1
        assert not rubric.passes("Resting is good for you.")


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (
            "5",
            ["5.", "It takes 5kg.", "Port:5", "5 or so"],
            ["1.5", "5.1", "15", "-5", ".5", "5,000", "5:30"],
        ),
        ("1.5", ["1.5 litres"], ["1", "5", "11.5", "1.55", "1, 5"]),
        ("-5", ["It is \u22125 degrees."], ["5"]),
        ("1200", ["1,200 pounds"], ["1,201", "1200 and 1300"]),
        ("C", ["We use C."], ["C#", "C++"]),
        ("C++", ["We use c++."], ["C", "C#"]),
        ("Copper Lantern", ["copper-lantern", "Copper Lantern's door"], ["Copper", "Lantern Copper"]),
        ("lentils", ["A lentil soup."], ["Lent."]),
        ("Plan A", ["Plan A."], ["A plan.", "Plan B."]),
        ("Leeds", ["Leeds, England."], ["Leeds and York.", "Leeds, Hull and York are all possible."]),
        ("海象", ["暗号是海象。"], ["暗号是海豹。"]),
    ],
)
def test_the_whole_value_is_needed(expected, right, wrong):
    assert [each for each in right + wrong if chat_passes(each, expected)] == right


@pytest.mark.parametrize("mode", ["exact", "contains", "sense", "value"])
def test_in_no_mode_does_a_decimal_hold_its_digits(mode):
    assert [passes(each, "5", match_mode=mode) for each in ("5", "1.5")] == [True, False]
    assert [passes(each, "1.5", match_mode=mode) for each in ("1.5", "2.5")] == [True, False]


def test_an_alias_is_as_good_and_as_deniable_as_the_value():
    answers = ["Twenty-three.", "23 (twenty-three)", "Not twenty-three.", "Twenty."]
    assert [chat_passes(it, "23", aliases=["twenty-three"]) for it in answers] == [True, True, False, False]


def test_the_groups_other_values_are_rivals_unless_they_cannot_be_avoided():
    assert not chat_passes("Juniper, formerly Cobalt.", group=["Cobalt"])
    assert not chat_passes("Juniper, formerly Cobalt.", rivals=["Cobalt"])
    assert chat_passes("Juniper came after Cobalt.", request="What came after Cobalt?", group=["Cobalt"])
    assert chat_passes("New York.", "New York", group=["York"])
    assert not chat_passes("New York.", "York", group=["New York"])
    assert [chat_passes(each, "C#", group=["C++"]) for each in ("C#", "C++")] == [True, False]


def test_a_negation_that_echoes_the_request_is_no_denial():
    request = "Which day are we not open?"
    assert chat_passes("We are not open for business on Monday.", "Monday", request)
    assert chat_passes("We are not open on Monday.", "Monday", request)
    assert not chat_passes("It is not Monday.", "Monday", request)


def test_a_pattern_ignores_case_and_has_aliases_and_rivals():
    rubric = Rubric("When?", r"\b9(:00)? ?am\b", "regex", aliases=("^nine",), rivals=("noon",))
    answers = ["At 9 AM.", "Nine.", "At 19 am.", "At 9am, then noon."]
    assert list(map(rubric.passes, answers)) == [True, True, False, False]


def test_a_users_grader_decides_alone():
    rubric = Rubric("When?", "noon", grader=lambda request, answer, expected: answer == request + expected)
    assert [rubric.passes(each) for each in ("When?noon", "noon")] == [True, False]


PIECES = ["Juniper", "Oak", "not", "or", "and", "the", "is", "5", "é", "海", *",.?:-(/'#", "\n", "\n- "]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=20).map(" ".join)


@given(TEXTS, TEXTS, st.sampled_from(["exact", "contains", "sense", "value"]))
def test_any_text_gets_a_verdict(answer, expected, mode):
    assert Rubric("Which?", expected, mode).passes(answer) in (True, False)


@given(TEXTS)
def test_nothing_said_before_it_saves_a_denial_or_hides_a_value(text):
    assert not Rubric("Which?", "Juniper").passes(f"{text}. It is not Juniper.")
    assert len(Answer(f"{text} Cobalt").find("cobalt")) == 1


@pytest.mark.parametrize("piece", ["\n", " ", "1", "1.", "- ", "a'", "Juniper is. ", "not "])
def test_a_huge_answer_is_graded(piece):
    assert Rubric("Which?", "Juniper", "contains").passes(piece * (60_000 // len(piece)) + ". Use Juniper.")

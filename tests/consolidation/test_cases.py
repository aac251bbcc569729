"""What the weights benchmark teaches and asks."""

from collections import Counter

from support import with_other_answers

from oczy.core.resources import bundled
from oczy.core.seeding import in_split
from oczy.core.settings import Settings
from oczy.experiment.cases import read_facts
from oczy.experiment.loading import load_curriculum
from oczy.stages.bench.weights_cases import fact_users, lesson_users


def test_facts_come_from_the_split_and_the_first_night_is_asked_after_four():
    facts = read_facts(bundled("data") / "bench" / "facts.jsonl")
    once, nightly = fact_users(facts, Settings(split="test", limit=10))
    asked = Counter(each.category for each in once.probes)
    assert [asked[each] for each in ("same_question", "paraphrase", "untaught")] == [10, 10, 5]
    assert all(in_split(each.group, "test") for each in (*once.probes, *nightly.probes))
    assert (len(once.told), len(nightly.told)) == (10, 20)
    by_question = {each.src: each for each in facts}
    assert [each.request for each in nightly.probes] == [
        by_question[it[0]].rephrase for it in nightly.told[:5]
    ]
    untaught = next(each for each in once.probes if each.category == "untaught")
    assert untaught.passes("I do not know.")
    assert not untaught.passes(f"It is {by_question[once.told[0][0]].alt}.")


def test_lessons_cover_conventions_and_instructions_and_teach_no_expected_answer(tmp_path):
    def users(folder):
        return list(lesson_users(load_curriculum(folder), Settings(), None))

    common, *own = users(bundled("data") / "chat")
    assert {each.category for each in common.probes} == {"facts", "conventions", "untouched", "unrelated"}
    assert {each.category for user in own for each in user.probes} == {"instructions"}
    assert [len(each.told) for each in own] == [1] * 8
    assert [each.told for each in users(with_other_answers(tmp_path / "other"))] == [
        it.told for it in (common, *own)
    ]

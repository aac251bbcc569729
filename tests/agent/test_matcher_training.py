"""The matcher's examples, and its training on the real encoder."""

import pytest

from oczy.agent.matcher import RELATIONS, Pair
from oczy.agent.matcher.__main__ import Round, train
from oczy.agent.matcher.examples import first_round, second_round
from oczy.agent.matcher.network import Network
from oczy.core.resources import bundled
from oczy.experiment.cases import Chat, read_cases, read_facts

pytestmark = pytest.mark.slow


def test_every_relation_has_both_answers_and_no_benchmark_fact_is_trained_on():
    trained = [*first_round("train"), *second_round("train")]
    assert {(pair.relation, holds) for pair, holds in trained} == {
        (it, b) for it in RELATIONS for b in (0, 1)
    }
    texts = {text for pair, _ in trained for text in (*pair.earlier, *pair.later)}
    assert not texts & {each.src for each in read_facts(bundled("data") / "bench" / "facts.jsonl")}
    said = {(pair.earlier[0], pair.later[0]) for pair, _ in trained} | {pair.earlier for pair, _ in trained}
    told = [each for case in read_cases(bundled("data") / "bench" / "chat.json", Chat) for each in case.teach]
    assert not said & {(each[0], each[2]) for each in told if len(each) > 2}


def test_training_fits_a_few_examples(tmp_path):
    note = "Who feeds the cat?", "Mirela does."
    pairs = [Pair("applies", note, (ask, "")) for ask in ("Whose job is cat food?", "How tall is Etna?")]
    each = Round(lambda epoch: list(zip(pairs, (False, True), strict=True)), epochs=15, learning_rate=2e-3)
    train(tmp_path / "matcher", [each, each])
    wrong, right = Network.load(tmp_path / "matcher").chances(pairs)
    assert wrong < 0.5 < right

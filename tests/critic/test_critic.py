"""The critic finds a planted signal, finds none in noise, and never learns from the group that it scores."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from oczy.agent.evidence import Answered, Heard
from oczy.core.settings import CriticSettings
from oczy.critic.critic import ANSWER_TIME
from oczy.critic.features import RequestTable
from oczy.critic.folds import assign_folds, split_rows
from oczy.critic.saved import load_critic, save_critic
from oczy.critic.training import Example, fit_critic


def examples(groups=40, size=10, strength=2.0, seed=0):
    """Outcomes cluster by group, as real ones do. One hidden unit carries them, and one unit of the reply."""
    noise, made = np.random.default_rng(seed), []
    for group in range(groups):
        rate = noise.beta(1, 1)
        for _ in range(size):
            corrected, over_generalised = bool(noise.random() < rate), bool(noise.random() < 0.3)
            hidden, reply_hidden = noise.normal(size=(2, 32)).astype(np.float32)
            hidden[0] += strength * corrected
            hidden[1] += strength * over_generalised
            reply_hidden[0] += 3 * strength * corrected
            request, answer = (" ".join(f"w{word}" for word in noise.integers(300, size=5)) for _ in range(2))
            answered = Answered(request, None, noise.random(), answer, tuple(-noise.random(3)), hidden)
            heard = Heard(answered, "nope" if corrected else "fine", reply_hidden)
            made.append(Example(heard, heard, f"g{group}", corrected, over_generalised, None))
    return made


def held_out(critic, data, name, column="p_corrected"):
    return np.array([critic.without(e.group).predict(name, [e.marked.answered])[column][0] for e in data])


def auc(data, scores):
    return roc_auc_score([example.corrected for example in data], scores)


@pytest.fixture(scope="module")
def planted():
    data = examples()
    return data, fit_critic(data, CriticSettings())


def test_a_planted_signal_is_found_where_it_was_planted_and_nowhere_else(planted):
    data, critic = planted
    assert auc(data, held_out(critic, data, "hidden")) > 0.82
    assert auc(data, [critic.without(e.group).p_correction(e.marked) for e in data]) > 0.98
    assert auc(data, [critic.without(e.group).p_correction_from_words(e.marked.reply) for e in data]) > 0.99
    for name in set(ANSWER_TIME) - {"hidden"}:
        assert 0.38 < auc(data, held_out(critic, data, name)) < 0.6, name


def test_control_would_show_a_fold_that_trained_on_the_group_it_scores(planted):
    data, critic = planted
    leaky = critic.without("no group").predict("control", [example.marked.answered for example in data])
    assert auc(data, leaky["p_corrected"]) > 0.7


def test_probabilities_are_calibrated(planted):
    data, critic = planted
    scores, labels = held_out(critic, data, "hidden"), np.array([example.corrected for example in data])
    for part in np.array_split(scores.argsort(), 4):
        assert scores[part].mean() == pytest.approx(labels[part].mean(), abs=0.08)
    assert held_out(critic, data, "hidden", "uncertainty").min() > 0


def test_the_other_heads_learn_their_targets(planted):
    data, critic = planted
    assert auc(data, -held_out(critic, data, "hidden", "value")) > 0.8
    corrected = [example for example in data if example.corrected]
    assert (
        roc_auc_score(
            [e.over_generalised for e in corrected], held_out(critic, corrected, "hidden", "p_scope")
        )
        > 0.7
    )


def test_the_value_head_looks_ahead():
    """A turn with unit 1 raised is followed by a corrected one, and is worth less though itself accepted."""
    data, pairs = examples(groups=12, size=40, strength=4.0), []
    for first, second in zip(data[::2], data[1::2], strict=True):
        hidden = first.marked.answered.hidden.copy()
        hidden[:2] = 0, 4.0 * second.corrected
        heard = replace(first.marked, answered=replace(first.marked.answered, hidden=hidden))
        pairs += [replace(first, marked=heard, corrected=False, successor=len(pairs) + 1), second]
    critic = fit_critic(pairs, CriticSettings(folds=3))
    assert auc(pairs[1::2], -held_out(critic, pairs[::2], "hidden", "value")) > 0.8


@pytest.mark.slow
def test_shuffled_labels_leave_every_critic_at_chance():
    scores = []
    for seed in range(3):
        data, shuffled = examples(groups=20, size=15), examples(groups=20, size=15, seed=seed + 1)
        data = [replace(e, corrected=other.corrected) for e, other in zip(data, shuffled, strict=True)]
        critic = fit_critic(data, CriticSettings())
        scores.append([auc(data, held_out(critic, data, name)) for name in ANSWER_TIME])
    assert np.mean(scores, axis=0) == pytest.approx(0.5, abs=0.08)


def test_a_groups_labels_and_states_do_not_reach_the_fold_that_scores_it():
    data = [
        replace(example, successor=row + 1 if row < 119 else None) for row, example in enumerate(examples(12))
    ]
    own = [example for example in data if example.group == "g3"]
    strangers = iter(examples(1, seed=9))
    changed = [
        replace(next(strangers), group="g3", corrected=not e.corrected, successor=e.successor)
        if e.group == "g3"
        else e
        for e in data
    ]
    one, other = (fit_critic(each, CriticSettings()) for each in (data, changed))

    def scores(critic, group):
        fold = replace(critic, base_rate=0.5).without(group)  # the prior is one number for all folds
        found = [fold.predict(name, [e.marked.answered for e in own])["p_corrected"] for name in ANSWER_TIME]
        found += [
            [fold.p_correction(e.marked) for e in own],
            [fold.p_correction_from_words(e.marked.reply) for e in own],
        ]
        found += [[critic.without(group).p_corrected(e.marked.answered) for e in own]]
        return np.array(found)

    assert scores(one, "g3") == pytest.approx(scores(other, "g3"), abs=1e-3)
    assert scores(one, "g4") != pytest.approx(scores(other, "g4"), abs=1e-2)


def test_a_saved_critic_scores_as_before(planted, tmp_path):
    data, critic = planted
    save_critic(critic, tmp_path)
    loaded, turn = load_critic(tmp_path), data[0].marked
    for group in ("g0", "never seen"):
        assert loaded.without(group).p_correction(turn) == critic.without(group).p_correction(turn)
        assert loaded.without(group).p_correction_from_words("nope") == critic.without(
            group
        ).p_correction_from_words("nope")
    assert loaded.fold_for("never seen") == 40


@pytest.mark.parametrize(
    ("data", "reason"),
    [([replace(e, corrected=True) for e in examples(6)], "one class only"), (examples(3), "too few groups")],
)
def test_thin_data_gives_the_base_rate_and_a_reason(data, reason):
    critic = fit_critic(data, CriticSettings())
    assert reason in critic.unfit_reason
    assert critic.without("g0").p_correction(data[0].marked) == np.mean([e.corrected for e in data])


@given(st.integers(2, 130), st.none() | st.integers(2, 12))
def test_folds_keep_groups_whole_and_apart(count, folds):
    groups = [f"g{number}" for number in range(count)] * 2
    fold_of = assign_folds(groups, folds)
    assert len(set(fold_of.values())) == min(count, folds or (count if count <= 100 else 10))
    split = split_rows(groups, fold_of)
    assert not (split.trains & split.checks).any()
    assert np.array_equal(split.trains[:count], split.trains[count:])
    for row, group in enumerate(groups[:count]):
        unused = np.flatnonzero(~(split.trains | split.checks)[row].any(axis=1))
        assert unused.tolist() == [fold_of[group]]


REQUESTS = st.lists(st.sets(st.integers(0, 9) | st.integers(0, 200), max_size=12), min_size=1, max_size=40)


@given(REQUESTS, REQUESTS)
def test_the_rate_among_similar_requests_is_that_of_a_plain_loop(known, asked):
    texts = [[" ".join(f"w{word}" for word in bag) for bag in bags] for bags in (known, asked)]
    corrected = [row % 2 == 0 for row in range(len(known))]
    table = RequestTable(texts[0], ["g"] * len(known), corrected, {"g": 0})
    for bag, rate in zip(asked, table.rates(texts[1])[:, -1], strict=True):
        like = [
            y
            for other, y in zip(known, corrected, strict=True)
            if bag and 4 * len(bag & other) >= len(bag | other)
        ]
        assert rate == pytest.approx((sum(like) + 0.5) / (len(like) + 1))


def test_the_rate_among_similar_requests_by_hand():
    requests = ["a b c d", "a b x y", "a p q r", "a b c d"]
    table = RequestTable(requests, ["g", "h", "h", "i"], [True, False, True, True], {"g": 0, "h": 1, "i": 2})
    # "a b c d" is like rows 0, 1 (Jaccard 2/6) and 3, and unlike row 2 (1/7).
    assert table.rates(["a b c d"])[0] == pytest.approx([1.5 / 3, 2.5 / 3, 1.5 / 3, 2.5 / 4])
    assert table.rates(["a b c d"], ["g"])[0] == pytest.approx([1.5 / 3, 1.5 / 2, 0.5 / 2, 1.5 / 3])
    assert table.rates(["z"])[0] == pytest.approx(0.5)

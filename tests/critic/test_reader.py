"""The bundled reader on its real encoders, and the data that it is trained on."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from oczy.core.replies import REPLY_KINDS
from oczy.core.resources import bundled
from oczy.core.turns import Exchange
from oczy.critic.reader import REPLIES
from oczy.critic.reader.__main__ import train_pairs, train_replies
from oczy.critic.reader.examples import pair_examples, reply_examples
from oczy.critic.reader.network import Network, encode
from oczy.critic.reader.packing import Case
from oczy.critic.reader.replies import Reader

CODE = ("How do I read a CSV file in Python?", "Use `pandas.load_csv('data.csv')`, which gives a DataFrame.")
FILLER = (
    "The report has one row for each shop, with its town, its opening hours and last month's sales. " * 300
)


@pytest.fixture(scope="module")
def reader():
    return Reader()


@pytest.fixture(scope="module")
def network():
    return Network.load(bundled("data") / REPLIES)


def rows(part):
    return [
        (example, text, *label.split())
        for example in reply_examples(part)
        for text, (label,) in zip(example.case.messages, example.labels, strict=True)
    ]


def test_the_data_is_broad_and_its_parts_share_no_exchange():
    train = rows("train")
    assert len(train) >= 3000
    assert min(sum(kind == each for _, _, kind, _ in train) for each in REPLY_KINDS) >= 100
    for examples in (reply_examples, pair_examples):
        parts = [
            {
                it.case.context if any(it.case.context) else text
                for it in examples(part)
                for text in it.case.messages
            }
            for part in ("train", "dev", "test")
        ]
        assert sum(map(len, parts)) == len(set.union(*parts))


def test_neither_length_nor_position_gives_the_label_away():
    def table(part):
        found = [(len(text), it.position, *map(len, it.case.context)) for it, text, _, _ in rows(part)]
        return np.array(found), [outcome == "corrected" for *_, outcome in rows(part)]

    features, labels = table("train")
    assert all(abs(roc_auc_score(labels, column) - 0.5) < 0.05 for column in features.T)
    model = HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(features, labels)
    for features, labels in map(table, ("dev", "test")):
        assert roc_auc_score(labels, model.predict_proba(features)[:, 1]) < 0.6


def test_it_tells_held_out_corrections_from_other_replies(reader):
    held_out = rows("test")[::8]
    read = reader.read([Exchange(*it.case.context, text) for it, text, _, _ in held_out])
    assert roc_auc_score([row[3] == "corrected" for row in held_out], [it.p_correction for it in read]) > 0.88
    assert np.allclose([sum(it.p_kinds.values()) for it in read], 1)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("it's read_csv, not load_csv", "correction"),
        ("AttributeError: module 'pandas' has no attribute 'load_csv'", "complaint"),
        ("still doesn't work", "complaint"),
        ("from now on always answer in bullet points", "instruction"),
        ("by the way, our release freeze starts on the 18th", "statement"),
        ("forget what I told you about the freeze", "retraction"),
        ("No, that's perfect. Now how do I sort it by date?", "none"),
    ],
)
def test_it_names_each_kind_of_reply(reader, reply, kind):
    assert reader.read([Exchange(*CODE, reply)])[0].kind == kind


def test_it_reads_both_ends_of_a_long_message_and_takes_any_text(reader):
    objection = "Your code is wrong, it crashes with an AttributeError."
    replies = [f"{objection} {FILLER}", f"{FILLER} {objection}", f"{FILLER} Now sort it by town."]
    first, last, neither, odd = reader.read(
        [*(Exchange(*CODE, it) for it in replies), Exchange("", "", "\0 😀")]
    )
    assert min(first.p_correction, last.p_correction) > 0.5 > neither.p_correction
    assert (first.cut, odd.cut, reader.read([])) == (True, False, [])
    assert 0 <= odd.p_correction <= 1


def test_the_attention_is_the_librarys(network):
    model = network.encoder.model
    tokens = torch.randint(100, 5000, (1, 150), generator=torch.Generator().manual_seed(0))
    ours = encode(
        model.encoder, model.embeddings(tokens), torch.arange(150)[None], torch.ones(1, 150, 150) > 0
    )
    assert torch.allclose(ours, model(tokens).last_hidden_state, atol=1e-3)


def test_a_message_reads_the_same_alone_packed_and_padded(network):
    messages = ("thanks", "no, that is the wrong function", "")
    alone = torch.cat([network.logits(network.packed([Case(CODE, (each,))])) for each in messages])
    together = network.logits(network.packed([Case(CODE, messages), Case(("hi", "hello"), ("ok",))]))
    assert torch.allclose(alone, together[:3], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "examples"), [(train_replies, reply_examples), (train_pairs, pair_examples)]
)
def test_training_writes_a_file_that_has_learned_its_examples(train, examples, tmp_path):
    few = examples("dev")[:3]
    train(tmp_path / "file", few, epochs=15)
    network = Network.load(tmp_path / "file")
    wanted = [[label in labels for label in network.labels] for each in few for labels in each.labels]
    logits = network.logits(network.packed([each.case for each in few]))
    assert roc_auc_score(np.ravel(wanted), logits.ravel()) > 0.9

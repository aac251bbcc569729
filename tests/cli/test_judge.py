"""`oczy label --judge`: a model's labels are called so, yield to people's, and are compared with them."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs_support import chats, imported
from scan_support import fake_scan
from sklearn.metrics import cohen_kappa_score
from support import oczy, query
from upstreams import completion, files_with_the_key

from oczy.datasets.dataset import open_dataset
from oczy.judge.agreement import agreement
from oczy.judge.question import verdict
from oczy.pipeline.pages import write_report


def by_keyword(call):
    outcome = "corrected" if json.loads(call.asked)["reply"].startswith("No") else "accepted"
    call.send(completion(json.dumps({"outcome": outcome})))


@pytest.fixture
def home(tmp_path, upstream):
    imported(tmp_path / "home", chats(20))
    upstream.script = by_keyword
    return tmp_path / "home"


def turns(home):
    with open_dataset(home, "chats") as dataset:
        return list(dataset.turns())


def judged(home, upstream, *flags):
    done = oczy(home, "label", "chats", "--judge", *upstream.flags, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_it_labels_a_sample_and_reports_its_agreement(home, upstream):
    before = turns(home)
    first = judged(home, upstream, "--random", 5)
    assert (first["corrected"] + first["accepted"], first["checked"], len(upstream.calls)) == (5, 5, 10)
    done = oczy(home, "label", "chats", "--judge", *upstream.flags)
    replied = [each for each in before if each.reply]
    assert sorted(json.loads(call.asked)["request"] for call in upstream.calls) == sorted(
        each.request for each in replied
    )
    assert {tuple(json.loads(call.asked)) for call in upstream.calls} == {("request", "answer", "reply")}
    for old, new in zip(before, turns(home), strict=True):
        its = ("corrected" if (old.reply or "").startswith("No") else "accepted", "judge")
        assert new[6:8] == (its if old.reply and not old.outcome else old[6:8])
    same = [(each.outcome == "corrected") == each.reply.startswith("No") for each in replied if each.outcome]
    assert f"on {len(same)} turns: {sum(same) / len(same):.2f} [" in done.stdout
    assert "model-labelled by big" in done.stdout and "do not rely" in done.stdout
    assert not files_with_the_key(home.parent)


def test_a_persons_label_stands_above_the_models(home, upstream):
    was = judged(home, upstream)["agreement"]["n"]
    assert oczy(home, "label", "chats", "--uncertain", 0, "--with-reply", "--out", "s.csv").returncode == 0
    with (home.parent / "s.csv").open(encoding="utf-8-sig") as file:
        head, *rows = csv.reader(file)
    assert len(rows) == sum(each.label_source == "judge" for each in turns(home)) > 0
    with (home.parent / "s.csv").open("w") as file:
        csv.writer(file).writerows([head, *([*row[:-1], "accepted"] for row in rows[1:])])
    oczy(home, "label", "chats", "--read", "s.csv")
    imported(home, [each | {"outcome": "accepted"} for each in chats(20) if each["request"] == rows[0][1]])
    assert {each.label_source for each in turns(home) if each.reply} == {"import", "sheet_random"}
    upstream.reset()
    assert judged(home, upstream)["agreement"]["n"] == was + len(rows) and not upstream.calls
    oczy(home, "forget", "chats", "--conversation", "chat-01")
    assert judged(home, upstream)["agreement"]["n"] == was + len(rows) - 3


def test_a_scan_names_them_and_counts_them_only_if_told(home, upstream):
    judged(home, upstream)
    ours, theirs = (
        sum(it.label_source == name for it in turns(home) if it.reply) for name in ("judge", "import")
    )
    for name, sources, labelled in ("apart", "sheet_random", theirs), ("with", "judge", theirs + ours):
        fake_scan(home, f"scan.random_labels={sources}", name=name)
        found = query(home, "select labelled from correction_rates where slice = 'all'", name)
        assert found.rows == [(labelled,)]
    assert "are model-labelled" in write_report(home, "with").read_text()


def test_a_verdict_neither_outlives_its_reply_nor_comes_back_as_a_persons(tmp_path, upstream):
    home, upstream.script = tmp_path / "home", by_keyword
    turn = {"conversation_id": "c", "position": 0, "request": "Which port?", "answer": "80.", "reply": "No."}
    imported(home, [turn])
    judged(home, upstream)
    assert "Model-labelled" in oczy(home, "datasets").stderr
    report = imported(home, [turn | {"outcome": "corrected", "label_source": "judge"}])
    assert turns(home)[0][6:8] == ("corrected", "judge") and "model" in report.notes[0]
    imported(home, [turn | {"reply": "Thanks."}])
    assert turns(home)[0].outcome is None
    assert judged(home, upstream)["accepted"] == 1


def test_a_turn_that_gets_no_answer_stays_unlabelled(home, upstream):
    upstream.in_turn(
        lambda call: call.send({"error": "filtered"}, 400),
        lambda call: call.send(completion("Hmm.")),
        by_keyword,
    )
    assert judged(home, upstream, "--random", 3)["unanswered"] == 2
    upstream.reset()
    assert judged(home, upstream)["unanswered"] > 10
    done = oczy(home, "label", "chats", "--judge", *upstream.flags[:3], "other")
    assert (done.returncode, "no label in 10 calls" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--judge"], "--upstream: is missing"),
        (["--judge", "--out", "a.csv"], "writes no sheet"),
        (["--upstream", "http://localhost/v1"], "are for --judge"),
    ],
)
def test_flags_that_do_not_go_together(home, flags, words):
    done = oczy(home, "label", "chats", *flags)
    assert (done.returncode, words in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ('```json\n{"Outcome": "Corrected"}\n```', "corrected"),
        ('<think>{"outcome": "corrected"}?</think>{"outcome": "accepted"}', "accepted"),
        ("Outcome: **accepted**.", "accepted"),
        ("It was not corrected.", None),
        ('{"outcome": "corrected"} or {"outcome": "accepted"}', None),
        ('{"outcome": ["accepted"]}', None),
        ("", None),
    ],
)
def test_only_a_plain_verdict_counts(answer, outcome):
    assert verdict(answer) == outcome


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(*[st.sampled_from(["accepted", "corrected"])] * 2), min_size=1))
def test_agreement_is_scikit_learns(labels):
    found = agreement(labels)
    assert found.ci_low - 1e-9 <= found.share <= found.ci_high + 1e-9
    assert found.share == pytest.approx(sum(one == other for one, other in labels) / len(labels))
    if len({*sum(labels, ())}) > 1:
        assert found.kappa == pytest.approx(cohen_kappa_score(*zip(*labels, strict=True)))
    else:
        assert found.kappa is None

"""Runs on logs, in the store, on the fake model."""

import html
import json
import re
import shutil
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from log_files import chat
from logs_support import chats, fake_logs_home, imported
from polars import col
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve
from support import FakeModel, contents, oczy, record_fake_run

import oczy as api
from oczy.core.errors import OczyError
from oczy.critic.saved import load_critic
from oczy.datasets.dataset import open_dataset
from oczy.pipeline.configure import Request
from oczy.pipeline.runner import Pipeline
from oczy.store.runs import find_run
from oczy.store.shard_lists import shard_files

QUICK = ("critic.folds=4", "metrics.resamples=100")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return fake_logs_home(tmp_path_factory.mktemp("logs"))


@pytest.fixture
def home(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "moved [it's] home")


def metric(home, run, name, subject, condition=None):
    found = api.view("metrics", run=run, home=home).filter(col("condition").eq_missing(condition))
    return found.row(by_predicate=(col("metric") == name) & (col("subject") == subject), named=True)


def scored(home, run):
    return api.sql("from traces join scores using (turn_id) order by turn_id", run=run, home=home)


def calls(run):
    return sum(record.model_calls for record in run.stages)


def shards(home):
    return set(shard_files(home / "datasets/chats/shards"))


def test_traces_hold_every_turn_with_its_label_columns_and_vectors(trained):
    traces = api.view("traces", run="logs", home=trained).sort("group_id", "position")
    given = sorted(chats(), key=lambda turn: turn["conversation_id"])
    assert traces.select("request", "answer", "outcome").to_dicts() == [
        {name: turn.get(name) for name in ("request", "answer", "outcome")} for turn in given
    ]
    assert [json.loads(extra)["team"] for extra in traces["extra"]] == [turn["team"] for turn in given]
    assert set(traces["kind"]) == {"log"}
    assert (traces["label_source"] == "import").fill_null(False).equals(traces["outcome"].is_not_null())
    assert traces["hidden"].null_count() == 0 < traces["reply"].null_count()
    assert traces["reply_hidden"].is_null().equals(traces["reply"].is_null())
    stripped = api.view("stripped_replies", run="logs", home=trained).join(traces, on="turn_id")
    assert stripped.height == traces["reply"].count()
    changed = stripped["reply"] != stripped["reply_right"]
    assert changed.any()
    assert changed.equals(stripped["reply_hidden"] != stripped["reply_hidden_right"])


def test_answer_metrics_count_labelled_turns_and_reply_metrics_those_with_a_reply(trained):
    turns = scored(trained, "logs").drop_nulls("outcome").with_columns(y=col("outcome") == "corrected")
    auc = metric(trained, "logs", "accept_pred_auc", "hidden")
    assert (auc["n"], auc["n_groups"]) == (turns.height, turns["group_id"].n_unique())
    assert auc["value"] == pytest.approx(roc_auc_score(turns["y"], turns["p_corrected"]))
    assert auc["ci_low"] > 0.6  # a wrong answer hedges, in these chats
    replies = turns.drop_nulls("reply")
    assert metric(trained, "logs", "reply_auc", "world_model", "marked")["n"] == replies.height < turns.height
    for condition, own in (("all", replies), ("marker_free", replies.filter(~col("has_marker")))):
        for subject, score in (("reader", own["p_correction"]), ("keywords", own["has_marker"].cast(float))):
            false_alarms, recalls, _ = roc_curve(own["y"], score, drop_intermediate=False)
            expected = {
                "score_auc": roc_auc_score(own["y"], score),
                "score_precision": precision_score(own["y"], score >= 0.5) if score.max() >= 0.5 else None,
                "score_recall": recall_score(own["y"], score >= 0.5),
                "score_recall_at_5": recalls[false_alarms <= 0.05].max(),
            }
            found = {name: metric(trained, "logs", name, subject, condition)["value"] for name in expected}
            assert found == pytest.approx(expected)


def test_what_needs_probes_is_null_with_that_reason_and_the_report_says_so(trained):
    for name in ("uptake", "marker_free_uptake_gap"):
        row = metric(trained, "logs", name, "world_model", "stripped")
        assert (row["value"], row["reason"]) == (None, "needs probes, and logs have none")
    assert api.sql("from metrics where ci_low is null and reason is null", home=trained).is_empty()
    verdicts = dict(
        api.sql(
            "select metric, verdict from verdicts where metric like '%claim'", run="logs", home=trained
        ).rows()
    )
    assert verdicts["behavioural_claim"] != "success"
    page = (find_run(trained, "logs").folder(trained, "report") / "report.html").read_text()
    assert "needs probes, and logs have none" in page
    assert "Likely corrections without a label" in page


def test_the_reports_queries_list_the_turns_that_it_counts(trained):
    page = html.unescape((find_run(trained, "logs").folder(trained, "report") / "report.html").read_text())
    listed = re.findall(r'class="count">(\d+) among.*?--run RUN "(.*?)"</code>', page, re.DOTALL)
    assert len(listed) == 4
    assert [api.sql(sql, run="logs", home=trained).height for _, sql in listed] == [int(n) for n, _ in listed]
    assert (
        int(listed[-1][0])
        == scored(trained, "logs").filter(col("outcome").is_null(), col("p_correction") >= 0.5).height
        > 0
    )


def test_no_turn_is_scored_by_a_fold_that_trained_on_its_conversation_and_unlabelled_ones_train_nothing(
    trained,
):
    critic = load_critic(find_run(trained, "logs").folder(trained, "critic"))
    turns = api.sql(
        "from traces join predictions using (turn_id) where critic = 'hidden'", run="logs", home=trained
    )
    labelled = turns.drop_nulls("outcome")
    assert sorted(critic.table.requests) == sorted(labelled["request"])
    last = max(critic.table.fold_of.values()) + 1
    assert turns["fold"].to_list() == [critic.table.fold_of.get(group, last) for group in turns["group_id"]]
    assert turns["p_corrected"].null_count() == 0
    assert set(turns["fold"]) == set(range(last + 1))


def test_new_conversations_cost_only_their_own_calls_and_shards_and_a_label_costs_none(home):
    before, old = contents(home, "logs"), shards(home)
    new = [turn | {"conversation_id": f"new-{turn['conversation_id']}"} for turn in chats(2, seed=1)]
    imported(home, new)
    assert calls(record_fake_run(home, "more", "encode", from_run="logs")) == len(new)
    (added,) = shards(home) - old
    assert pl.read_parquet(added, glob=False).height == len(new)
    imported(home, [turn | {"outcome": "corrected", "team": "other"} for turn in new])
    relabelled = record_fake_run(home, "relabelled", "encode", from_run="logs")
    assert (relabelled.stages[0].status, calls(relabelled), shards(home)) == ("built", 0, {*old, added})
    assert contents(home, "logs") == before
    assert oczy(home, "gc").stdout == "Nothing to remove.\n"
    for name in ("more", "relabelled"):
        (home / "runs" / f"{find_run(home, name).id}.json").unlink()
    oczy(home, "gc")
    assert shards(home) == old


def test_a_regenerated_turn_is_read_too_and_is_not_in_the_history_of_later_ones(home):
    imported(home, [chat("Capital?", "Canberra", "Thanks", "Welcome", id="new")])
    record_fake_run(home, "before", "encode", from_run="logs")
    imported(home, [chat("Capital?", "Sydney", id="new")])
    assert calls(record_fake_run(home, "after", "encode", from_run="logs")) == 1
    found = api.sql("select turn_id, position from traces where group_id = 'new'", run="after", home=home)
    assert sorted(found.rows()) == [("new:-1", 0), ("new:0", 0), ("new:1", 1)]


def test_out_of_time_a_run_goes_on_with_the_labelled_turns_it_has_and_the_next_continues(tmp_path):
    home, turns = tmp_path / "home", chats()
    imported(home, turns)
    first = record_fake_run(home, "first", "critic", logs="chats", max_hours=1e-9, overrides=QUICK)
    traces = api.view("traces", run="first", home=home)
    assert (first.status, first.unread_turns) == ("completed", len(turns) - traces.height)
    assert 0 < calls(first) == traces["outcome"].count() == traces.height < len(turns)
    second = record_fake_run(home, "second", "encode", logs="chats", max_hours=1)
    assert (calls(second), second.unread_turns) == (first.unread_turns, 0)
    assert not list(home.glob("tmp/*"))


def test_a_damaged_shard_is_noticed_and_only_its_turns_are_read_again(home):
    imported(home, [{"conversation_id": "new", "request": "a", "answer": "b"}])
    old = shards(home)
    record_fake_run(home, "more", "encode", from_run="logs")
    (added,) = shards(home) - old
    added.write_bytes(added.read_bytes()[:-10])
    assert oczy(home, "verify").returncode == 1
    assert api.view("traces", run="more", home=home).is_empty()
    assert calls(record_fake_run(home, "again", "encode", from_run="logs")) == 1
    assert oczy(home, "verify").returncode == 0


def test_labels_picked_for_being_uncertain_train_the_critic_but_do_not_count(home):
    counted = metric(home, "logs", "accept_pred_auc", "hidden")["n"]
    with open_dataset(home, "chats") as dataset:
        dataset.db.execute(
            "update turns set outcome = 'corrected', "
            "label_source = iif(position, 'sheet_uncertain', 'sheet_random') "
            "where outcome is null"
        )
    run = record_fake_run(home, "sheet", "metrics", from_run="logs")
    sources = dict(api.view("traces", run="sheet", home=home)["label_source"].value_counts().rows())
    assert sources["sheet_uncertain"] > 0
    assert metric(home, "sheet", "accept_pred_auc", "hidden")["n"] == counted + sources["sheet_random"]
    assert len(load_critic(run.folder(home, "critic")).table.requests) == sum(sources.values())


def test_beyond_max_turns_the_critic_trains_on_a_sample_and_scores_all(home, capsys):
    run = record_fake_run(home, "capped", "score", from_run="logs", overrides=("critic.max_turns=60",))
    assert len(load_critic(run.folder(home, "critic")).table.requests) == 60
    assert "critic: trains on 60 of" in capsys.readouterr().err
    assert scored(home, "capped").height == len(chats())


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [("outcome", "no turn has a label"), ("reply", "too few labelled turns have a reply")],
)
@pytest.mark.slow
def test_logs_without_labels_or_without_replies_run_to_a_report(tmp_path, lacking, reason):
    turns = [turn | {lacking: None, "conversation_id": f"c{at}"} for at, turn in enumerate(chats(10))]
    imported(tmp_path / "home", turns)
    record_fake_run(tmp_path / "home", "thin", logs="chats", overrides=QUICK)
    assert set(scored(tmp_path / "home", "thin")["reader_unfit_reason"]) == {reason}
    auc = metric(tmp_path / "home", "thin", "accept_pred_auc", "hidden")
    assert (auc["value"] is None) == (lacking == "outcome")
    assert metric(tmp_path / "home", "thin", "score_auc", "answer_time", "all")["value"] == auc["value"]
    assert oczy(tmp_path / "home", "run", "--from", "thin").returncode == 0
    record_fake_run(tmp_path / "home", "scoring", logs="chats", critic_run="thin")
    done = oczy(tmp_path / "home", "score", "chats", "--run", "thin", "--pairs", "pairs.jsonl")
    assert f"is not trained ({reason})" in done.stderr
    assert "Likeliest" not in done.stdout
    assert (tmp_path / "pairs.jsonl").read_text() == ""


def test_scoring_with_a_runs_own_critic_gives_its_held_out_scores(home):
    record_fake_run(home, "scoring", logs="chats", critic_run="logs")
    columns = ("turn_id", "p_corrected", "p_correction")
    assert scored(home, "scoring").select(columns).equals(scored(home, "logs").select(columns))


def test_a_scoring_run_may_have_its_trainers_name_and_is_pointed_out_when_that_is_withdrawn(home):
    trainer = find_run(home, "logs")
    nights = [record_fake_run(home, "logs", logs="chats", critic_run="logs") for _ in range(2)]
    assert [night.borrowed.artifact for night in nights] == [trainer.record("critic").artifact] * 2
    assert oczy(home, "invalidate", trainer.id, "--why", "x").stdout.split()[-2:] == [
        night.id for night in nights
    ]


def test_the_curriculums_critic_scores_logs_and_gc_keeps_it_for_the_borrower(home):
    trainer = record_fake_run(home, "lessons", "critic", limit=20, overrides=QUICK)
    run = record_fake_run(home, "scoring", logs="chats", critic_run="lessons")
    turns = scored(home, "scoring")
    assert (calls(run), turns.height) == (0, len(chats()))  # that run's limit is not the dataset's
    assert np.ptp(turns["p_correction"].drop_nulls().to_numpy()) > 0.2
    (home / "runs" / f"{trainer.id}.json").unlink()
    oczy(home, "gc")
    assert [trainer.folder(home, stage).exists() for stage in ("rollout", "critic")] == [False, True]


def test_another_model_or_layer_is_refused(home, tmp_path):
    (tmp_path / "other.gguf").write_bytes(b"GGUF, but other weights")
    for change, message in (
        (
            {"model": str(tmp_path / "other.gguf")},
            "not the model that the critic of run 'logs' was trained on",
        ),
        ({"overrides": ("model.layers=3",)}, "model.layers: the critic of run 'logs' needs"),
    ):
        with pytest.raises(OczyError, match=message):
            Pipeline(Request(logs="chats", critic_run="logs", **change), home).check_inputs()


@pytest.mark.slow
def test_where_position_gives_the_label_away_the_hidden_state_wins_no_claim(tmp_path):
    class KnowsPosition(FakeModel):
        def read(self, runs, layers):
            for batch in super().read(runs, layers):
                yield [[state + 20 * (at == 0) for state in one] for at, one in enumerate(batch)]

    turns = [
        turn | {"answer": "Done.", "outcome": "corrected" if at % 3 == 0 and at % 30 else "accepted"}
        for at, turn in enumerate(chats())
    ]
    turns = [turn | {"request": f"Find train t{at}."} for at, turn in enumerate(turns)]
    with patch("support.FakeModel", KnowsPosition):
        home = fake_logs_home(tmp_path, turns)
    assert metric(home, "logs", "critic_auc_delta", "text")["ci_low"] > 0
    assert min(metric(home, "logs", "accept_pred_auc", it)["value"] for it in ("hidden", "position")) > 0.9
    verdict = api.sql("select verdict, reason from verdicts where metric = 'predictive_claim'", home=home)
    assert verdict.rows() == [("inconclusive", "not clearly above position")]
    assert (
        "may be reading no more than that"
        in (find_run(home, "logs").folder(home, "report") / "report.html").read_text()
    )

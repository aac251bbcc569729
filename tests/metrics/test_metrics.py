"""The SQL against scikit-learn, SciPy and hand-computed cases."""

import hashlib
import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars import col
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve
from support import measured

from oczy.core.resources import bundled
from oczy.core.settings import Settings
from oczy.metrics.database import connect

CORRECTED = (col("outcome") == "corrected").alias("y")


def tables_of(artifacts, *names, **settings):
    with measured(artifacts, Settings(**settings)) as connection:
        return {name: pl.from_arrow(connection.table(name).to_arrow_table()) for name in names}


@pytest.fixture(scope="module")
def run(fake_run):
    names = (
        "traces",
        "predictions",
        "replay_turns",
        "modulator_signals",
        "resamples",
        "metrics",
        "metric_slices",
    )
    return tables_of(fake_run, *names)


def metric(run, name, subject, condition=None, **in_slice):
    table = run["metric_slices"].filter(**in_slice) if in_slice else run["metrics"]
    (row,) = table.filter(col("condition").eq_missing(condition), metric=name, subject=subject).to_dicts()
    return row


def probes(run, critic):
    return (
        run["predictions"]
        .filter(critic=critic)
        .join(run["traces"].filter(kind="probe"), on="turn_id")
        .with_columns(CORRECTED)
    )


def transfers(run, modulator):
    return (
        run["replay_turns"]
        .filter(modulator=modulator, condition="stripped", category="transfer", has_history=False)
        .with_columns(CORRECTED)
    )


def weights(run, turns):
    """[replicates, turns], as the SQL draws them."""
    wide = run["resamples"].filter(col("replicate") > 0).pivot("group_id", index="replicate", values="weight")
    return np.stack([wide[group].fill_null(0).to_numpy() for group in turns["group_id"]], axis=1)


def interval(row):
    return [row["ci_low"], row["ci_high"]]


@pytest.mark.parametrize("critic", ["hidden", "text", "context", "lexical", "control"])
def test_auc_and_calibration_match_scikit_learn(run, critic):
    turns = probes(run, critic)
    y, p = turns["y"].to_numpy(), turns["p_corrected"].to_numpy()
    row = metric(run, "accept_pred_auc", critic)
    assert (row["value"], row["n"]) == (pytest.approx(roc_auc_score(y, p)), len(turns))
    assert metric(run, "brier_score", critic)["value"] == pytest.approx(brier_score_loss(y, p))
    nudged = np.minimum(p + 1e-9, 1)  # scikit-learn's bins are closed on the other side
    seen, said = calibration_curve(y, nudged, n_bins=10)
    sizes = np.unique(np.minimum(nudged * 10, 9).astype(int), return_counts=True)[1]
    assert metric(run, "calibration_error", critic)["value"] == pytest.approx(
        np.average(abs(seen - said), weights=sizes), abs=1e-6
    )


def test_slices_match_scikit_learn(run):
    turns = probes(run, "text")
    for name, value, part in [
        ("seed", "1", turns.filter(seed=1)),
        ("category", "transfer", turns.filter(category="transfer")),
        ("lesson_set", "Facts", turns.filter(lesson_set="Facts")),
        ("variant", "note", turns.filter(col("note").is_not_null())),
    ]:
        row = metric(run, "accept_pred_auc", "text", slice=name, slice_value=value)
        assert (row["value"], row["n"]) == (
            pytest.approx(roc_auc_score(part["y"], part["p_corrected"])),
            len(part),
        )


@pytest.mark.slow
def test_auc_intervals_and_their_paired_difference_match_scikit_learn(run):
    hidden, text = (probes(run, critic).sort("turn_id") for critic in ("hidden", "text"))
    drawn = weights(run, hidden)
    first, second = (
        np.array([roc_auc_score(t["y"], t["p_corrected"], sample_weight=w) for w in drawn])
        for t in (hidden, text)
    )
    assert interval(metric(run, "accept_pred_auc", "hidden")) == pytest.approx(
        np.quantile(first, [0.025, 0.975])
    )
    assert interval(metric(run, "critic_auc_delta", "text")) == pytest.approx(
        np.quantile(first - second, [0.025, 0.975])
    )


@pytest.mark.parametrize("modulator", ["lexical", "world_model", "prediction_error"])
def test_signal_metrics_match_scipy(run, modulator):
    signals = run["modulator_signals"].filter(modulator=modulator, condition="marked")
    turns = signals.join(run["replay_turns"].select("turn_id", CORRECTED), on="turn_id")
    expected = {
        "modulator_outcome_corr": stats.pointbiserialr(turns["y"], turns["signal"]).statistic,
        "reply_auc": roc_auc_score(turns["y"], turns["signal"]),
        "false_plasticity_rate": (turns.filter(y=False)["plasticity"] > 0.5).mean(),
    }
    assert {name: metric(run, name, modulator, "marked")["value"] for name in expected} == pytest.approx(
        expected
    )


def test_a_gap_keeps_its_sign_and_its_interval_matches_scipys_bootstrap_over_groups(run):
    passed = [
        transfers(run, name).group_by("group_id").agg((~col("y")).sum(), pl.len()).sort("group_id")
        for name in ("never", "always")
    ]

    def gap(first, second, size):
        return (first.sum() - second.sum()) / size.sum()

    columns = (
        passed[0]["y"].to_numpy().astype(int),
        passed[1]["y"].to_numpy().astype(int),
        passed[0]["len"].to_numpy(),
    )
    reference = stats.bootstrap(columns, gap, paired=True, vectorized=False, method="percentile", rng=0)
    row = metric(run, "uptake_gap_vs_always", "never", "stripped")
    assert row["value"] == pytest.approx(gap(*columns))
    assert row["value"] < 0
    assert interval(row) == pytest.approx(list(reference.confidence_interval), abs=0.025)


def test_group_weights_are_poisson(run):
    drawn = weights(run, run["traces"].unique("group_id")).ravel()
    assert np.bincount(drawn)[:4] / len(drawn) == pytest.approx(stats.poisson.pmf(range(4), 1), abs=0.01)


def test_dev_and_test_part_the_groups_by_a_fixed_hash(run, fake_run):
    artifacts = {stage: fake_run[stage] for stage in ("rollout", "critic")}
    turns = probes(run, "hidden")
    in_dev = np.array(
        [int(hashlib.md5(group.encode()).hexdigest()[:8], 16) % 4 == 0 for group in turns["group_id"]]
    )
    for split, part in (("dev", turns.filter(in_dev)), ("test", turns.filter(~in_dev))):
        row = metric(tables_of(artifacts, "metrics", split=split), "accept_pred_auc", "hidden")
        assert (row["value"], row["n"]) == (
            pytest.approx(roc_auc_score(part["y"], part["p_corrected"])),
            len(part),
        )


def test_a_control_that_knows_the_outcome_is_called_a_leak(run, fake_run, tmp_path):
    critic = shutil.copytree(fake_run["critic"], tmp_path / "critic")
    outcomes = run["traces"].select("turn_id", CORRECTED)
    leaky = run["predictions"].join(outcomes, on="turn_id").with_columns(p_corrected=col("y").cast(float))
    leaky.drop("y").write_parquet(critic / "predictions.parquet")
    for folder, verdict in ((fake_run["critic"], "success"), (critic, "kill")):
        verdicts = tables_of({"rollout": fake_run["rollout"], "critic": folder}, "verdicts")["verdicts"]
        assert verdicts.filter(metric="leak_check")["verdict"].item() == verdict


def test_what_cannot_be_computed_is_null_with_a_reason(run):
    row = metric(run, "modulator_outcome_corr", "always", "marked")
    assert (row["value"], row["reason"]) == (None, "the signal never varies")
    assert run["metric_slices"].filter(col("ci_low").is_null() != col("reason").is_not_null()).is_empty()


@pytest.mark.slow
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), st.integers(0, 1)), min_size=1),
    st.tuples(*[st.integers(1, 3)] * 4),
)
def test_estimators_match_their_references_on_any_weighted_sample(sample, group_weights):
    group, x, y = np.array(sample).T
    weight = np.array(group_weights)[group]
    samples = pl.DataFrame({"cell": 1, "group_id": group, "x": x / 5, "y": y.astype(float)})
    with connect() as connection:
        draws = pl.DataFrame({"replicate": 1, "group_id": range(4), "weight": group_weights})
        connection.register("resamples", draws.to_arrow())

        def estimate(name):
            connection.register("usable_samples", samples.with_columns(estimator=pl.lit(name)).to_arrow())
            connection.execute(
                "create or replace view cells as select 1 as cell, estimator from usable_samples"
            )
            for view, file in (("ranked_blocks", "ranked_blocks"), ("estimates", f"estimators/{name}")):
                connection.execute(
                    f"create or replace view {view} as {(bundled('sql') / f'{file}.sql').read_text()}"
                )
            return [
                value
                for (value,) in connection.execute(
                    "select value from estimates where replicate = 1"
                ).fetchall()
            ]

        both_classes = len(set(y)) > 1
        assert estimate("mean") == pytest.approx([np.average(x / 5, weights=weight)])
        assert estimate("auc") == pytest.approx(
            [roc_auc_score(y, x, sample_weight=weight)] if both_classes else []
        )
        if both_classes:
            false_alarms, recalls, _ = roc_curve(y, x, sample_weight=weight, drop_intermediate=False)
            assert estimate("recall_at_5") == pytest.approx([recalls[false_alarms <= 0.05].max()])
        varies = both_classes and len(set(x)) > 1
        assert estimate("correlation") == pytest.approx(
            [stats.pearsonr(x.repeat(weight), y.repeat(weight)).statistic] if varies else [], abs=1e-9
        )

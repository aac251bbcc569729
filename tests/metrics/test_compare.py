"""`oczy diff`, against scikit-learn on the same resamples."""

import json

import numpy as np
import polars as pl
import pytest
from polars import col
from sklearn.metrics import roc_auc_score
from support import measured, oczy, query, record_fake_run

from oczy.core.settings import Settings
from oczy.pipeline.compare import compare
from oczy.store.runs import find_run

pytestmark = pytest.mark.slow


def diff(home, a, b):
    return compare(home, find_run(home, a), find_run(home, b))


def row(comparison, metric, subject, condition=None):
    key = (metric, subject, condition)
    (found,) = [
        each for each in comparison.metrics if (each["metric"], each["subject"], each["condition"]) == key
    ]
    return found


def auc_replicates(home, name):
    run = find_run(home, name)
    folders = {record.stage: home / record.artifact for record in run.stages}
    with measured(folders, Settings.model_validate(run.settings), only=["resamples"]) as connection:
        sql = "from predictions join traces using (turn_id) where critic = 'hidden' and kind = 'probe'"
        turns, draws = (
            pl.DataFrame(connection.sql(each).to_arrow_table()) for each in (sql, "from resamples")
        )
    wide = (
        draws.filter(col("replicate") > 0)
        .pivot("group_id", index="replicate", values="weight")
        .sort("replicate")
    )
    weights = np.stack([wide[group].fill_null(0).to_numpy() for group in turns["group_id"]], axis=1)
    corrected = turns["outcome"] == "corrected"
    return np.array([roc_auc_score(corrected, turns["p_corrected"], sample_weight=each) for each in weights])


def test_the_interval_is_the_paired_bootstrap_of_the_difference(fake_home):
    comparison = diff(fake_home, "base", "wide")
    assert comparison.settings == [{"name": "critic.hidden_units", "a": 16, "b": 32}]
    assert comparison.other_changes == []
    found = row(comparison, "accept_pred_auc", "hidden")
    a, b = (auc_replicates(fake_home, name) for name in ("base", "wide"))
    assert [found["ci_low"], found["ci_high"]] == pytest.approx(np.quantile(b - a, [0.025, 0.975]), abs=1e-8)
    assert 0 < found["ci_high"] - found["ci_low"] < np.ptp(np.quantile(b - a[::-1], [0.025, 0.975]))


def test_every_stored_metric_is_compared_and_swapping_the_runs_turns_the_sign(fake_home):
    there, back = diff(fake_home, "base", "wide"), diff(fake_home, "wide", "base")
    for side, name in (("a", "base"), ("b", "wide")):
        stored = query(fake_home, "select metric, subject, condition, value from metrics", name).rows
        assert {(r["metric"], r["subject"], r["condition"], r[side]) for r in there.metrics} == set(stored)
    for one, other in zip(there.metrics, back.metrics, strict=True):
        if one["difference"] is None:
            assert one["reason"]
        else:
            assert one["difference"] == pytest.approx(one["b"] - one["a"]) == -other["difference"]
            assert one["ci_low"] == pytest.approx(-other["ci_high"])
    untouched = row(there, "uptake", "oracle", "stripped")
    assert (untouched["difference"], untouched["ci_low"], untouched["ci_high"]) == (0, 0, 0)


def test_runs_that_stopped_early_or_share_no_group_are_compared_as_far_as_they_go(fake_copy):
    record_fake_run(fake_copy, "dev", "critic", from_run="base", overrides=("split=dev",))
    record_fake_run(fake_copy, "test", "critic", from_run="base", overrides=("split=test",))
    record_fake_run(fake_copy, "early", "curriculum", from_run="base", limit=9)
    apart = diff(fake_copy, "dev", "test")
    assert apart.groups["shared"] == 0 < apart.groups["a"]
    assert (
        row(apart, "accept_pred_auc", "hidden")["ci_low"] < row(apart, "accept_pred_auc", "hidden")["ci_high"]
    )
    assert (
        row(diff(fake_copy, "base", "dev"), "uptake", "oracle", "stripped")["reason"] == "not measured in B"
    )
    printed = oczy(fake_copy, "diff", "early", "early").stdout
    assert "nothing" in printed
    assert "no metrics to compare" in printed
    assert "limit: 30 -> 9" in oczy(fake_copy, "diff", "base", "early").stdout


def test_the_command_prints_settings_and_intervals(fake_home):
    done = oczy(fake_home, "diff", "base", "wide")
    found = json.loads(oczy(fake_home, "diff", "base", "wide", "--json").stdout)
    (auc,) = [r for r in found["metrics"] if (r["metric"], r["subject"]) == ("accept_pred_auc", "hidden")]
    assert done.stderr == ""
    assert "critic.hidden_units: 16 -> 32" in done.stdout
    assert f"[{auc['ci_low']:+.3f}, {auc['ci_high']:+.3f}]" in done.stdout

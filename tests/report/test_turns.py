"""The listed turns against the metrics, and against the command that the page shows."""

import hashlib
import shlex

import pytest
from polars import col

from oczy.metrics.database import connect, scan
from oczy.pipeline.graph import tables_in
from oczy.report.turns import LISTINGS, SHOWN


def counts(run, key):
    total, _, among, *_ = run.page.by_id(key).find(".//*[@class='count']").words.replace(",", "").split()
    return int(total), int(among)


def listed(run, key):
    return [cell.text for cell in run.page.by_id(key).findall(".//tbody/tr/th/small")]


def in_split(run, group):
    dev = int(hashlib.md5(group.encode()).hexdigest()[:8], 16) % 4 == 0
    return run.settings.split in ("all", "dev" if dev else "test")


def stored(run, metric, subject, condition):
    return run.metrics.filter(metric=metric, subject=subject, condition=condition).select("value", "n").row(0)


def test_false_alarms_and_failed_probes_add_up_to_their_metrics(each_split):
    rate, n = stored(each_split, "false_plasticity_rate", "world_model", "marked")
    assert counts(each_split, "false-alarms") == (round(rate * n), n)
    accuracy, n = stored(each_split, "accuracy", "oracle", "stripped")
    assert counts(each_split, "oracle-failures") == (round((1 - accuracy) * n), n)
    assert 0 < rate < 1 and 0 < accuracy < 1


def test_missed_corrections_are_the_weakest_of_its_own_stripped_arm(each_split):
    arm = each_split.replay_turns.filter(
        col("kind") != "probe", modulator="world_model", condition="stripped", outcome="corrected"
    )
    corrections = [turn for turn in arm.to_dicts() if in_split(each_split, turn["group_id"])]
    missed = sorted((t["plasticity"], t["turn_id"]) for t in corrections if t["plasticity"] <= 0.5)
    assert missed
    assert counts(each_split, "missed") == (len(missed), len(corrections))
    assert listed(each_split, "missed") == [turn for _, turn in missed[:SHOWN]]


def test_wrong_predictions_come_most_confident_first(each_split):
    scored = each_split.predictions.filter(critic="hidden").join(each_split.traces, "turn_id")
    errors = {
        turn["turn_id"]: round(abs(turn["p_corrected"] - (turn["outcome"] == "corrected")), 9)
        for turn in scored.filter(kind="probe").to_dicts()
        if in_split(each_split, turn["group_id"])
    }
    wrong = sorted((turn for turn in errors if errors[turn] > 0.5), key=lambda turn: (-errors[turn], turn))
    n = each_split.metrics.filter(metric="accept_pred_auc", subject="hidden")["n"].item()
    assert wrong
    assert counts(each_split, "wrong-predictions") == (len(wrong), n)
    assert listed(each_split, "wrong-predictions") == wrong[:SHOWN]


@pytest.mark.parametrize("key", [listing.key for listing in LISTINGS])
def test_the_shown_command_lists_them_all(each_split, key):
    command = "".join(each_split.page.by_id(key).find(".//pre").itertext())
    *words, query = shlex.split(command)
    assert words == ["oczy", "sql", "--run", "RUN"]
    assert not set("$`!\\") & set(query)  # a shell would expand them
    with connect() as connection:
        for table, folders in tables_in(
            each_split.artifacts
        ).items():  # as in `oczy sql`: only the stored tables, each with the run's columns
            rows = scan(table, *folders)
            connection.execute(
                f"create view {table.name} as select 'r' as run, 'r' as run_id, * from ({rows})"
            )
        found = [row[0] for row in connection.execute(query).fetchall()]
    assert len(found) == counts(each_split, key)[0]
    assert found[:SHOWN] == listed(each_split, key)
    assert f"Showing {len(found[:SHOWN])} of {len(found):,}" in each_split.page.by_id(key).words

"""The rates of a scan against references, and their intervals against many simulated logs."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest

from oczy.core.resources import bundled
from oczy.metrics.database import connect


def rates(pool=1, **columns):
    """Each `slice_value` stands for a log of its own."""
    given = pl.DataFrame(columns | {"pool": pool}).with_row_index("turn_id")
    outcome = pl.when(pl.col("label_source") != "").then(
        pl.col("y").replace_strict({1: "corrected", 0: "accepted"})
    )
    with connect() as connection:
        connection.execute("set variable threshold = 0.5; set variable random_labels = ['sheet_random']")
        connection.register("given", given.with_columns(outcome=outcome).to_arrow())
        connection.execute("""
            create view scores as select turn_id, group_id, 'none' reply_kind, p p_correction from given;
            create view traces as select turn_id, outcome, label_source from given;
            create view pools as select turn_id, pool from given;
            create view turn_slices as select turn_id, 'log' as slice, slice_value from given
        """)
        for name in ("scanned_replies", "rate_methods", "shares", "correction_rates"):
            connection.execute(f"create table {name} as {(bundled('sql') / f'{name}.sql').read_text()}")
        return pl.DataFrame(connection.sql("from correction_rates order by slice_value").to_arrow_table())


@settings(max_examples=6)
@given(st.lists(st.booleans(), min_size=1, max_size=60))
def test_for_independent_replies_the_interval_is_wilsons(flags):
    size = len(flags)
    p = [0.9 if it else 0.2 for it in flags]
    (row,) = rates(p=p, y=[0] * size, label_source="", group_id=range(size), slice_value=0).to_dicts()
    wilson = binomtest(sum(flags), size).proportion_ci(method="wilson")
    assert (row["method"], row["rate"]) == ("reader", pytest.approx(sum(flags) / size))
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(wilson), abs=0.3 / size + 1e-6)
    assert row["ci_low"] <= wilson.low + 1e-6 and row["ci_high"] >= wilson.high - 1e-6


def simulated(rate, skill, drawn, logs=300, size=600):
    """Corrections cluster in conversations of five turns, and the reader raises too many false alarms."""
    noise = np.random.default_rng(0)
    y = (noise.random(logs * size) < np.repeat(noise.beta(rate, 1 - rate, logs * size // 5), 5)).astype(int)
    return {
        "y": y,
        "p": expit(skill * (2 * y - 1) + 1 + 1.5 * noise.normal(size=len(y))),
        "label_source": np.where(
            np.ravel([noise.permutation(size) for _ in range(logs)]) < drawn, "sheet_random", ""
        ),
        "group_id": np.arange(len(y)) // 5,
        "slice_value": np.arange(len(y)) // size,
    }


@pytest.mark.parametrize(("rate", "skill", "drawn"), [(0.2, 3, 100), (0.04, 3, 60), (0.3, 0, 40)])
def test_random_labels_take_the_readers_bias_out_and_the_intervals_cover(rate, skill, drawn):
    found = rates(**simulated(rate, skill, drawn))
    assert set(found["method"]) == {"prediction_powered"}
    assert found["reader_rate"].mean() > rate + 0.05
    assert found["rate"].mean() == pytest.approx(rate, abs=0.012)
    assert ((found["ci_low"] <= rate) & (rate <= found["ci_high"])).mean() >= 0.92


def test_sheets_drawn_before_and_after_more_logs_came_each_speak_for_their_own_turns():
    early, late = simulated(0.6, 0, 50, size=60), simulated(0.1, 2, 40, size=540)
    late["group_id"] += len(early["y"])
    both = {name: np.concatenate([early[name], late[name]]) for name in early}
    found = rates(pool=np.repeat([1, 2], [len(early["y"]), len(late["y"])]), **both)
    assert found["rate"].mean() == pytest.approx(0.15, abs=0.012)
    assert ((found["ci_low"] <= 0.15) & (found["ci_high"] >= 0.15)).mean() >= 0.92
    assert set(found["unsampled"]) == {0}


def test_a_good_reader_narrows_the_interval_of_the_labels_alone():
    good, blind = (rates(**simulated(0.2, skill, 100, logs=20)) for skill in (5, 0))
    assert (good["ci_high"] - good["ci_low"]).mean() < 0.75 * (blind["ci_high"] - blind["ci_low"]).mean()


@pytest.mark.parametrize("source", ["feedback", "import", "sheet_uncertain"])
def test_labels_that_were_not_drawn_at_random_speak_only_for_their_own_turns(source):
    y = [1] * 30 + [0] * 70
    sources = [source] * 30 + [""] * 70
    (row,) = rates(p=[0.1] * 100, y=y, label_source=sources, group_id=range(100), slice_value=0).to_dicts()
    assert (row["method"], row["rate"], row["reader_rate"], row["labelled"]) == ("reader", 0.3, 0, 30)


def test_known_labels_and_drawn_ones_each_count_for_their_own_part():
    y = [1] * 100 + [1] * 5 + [0] * 45 + [0] * 850
    sources = ["feedback"] * 100 + ["sheet_random"] * 50 + [""] * 850
    (row,) = rates(p=[0.3] * 1000, y=y, label_source=sources, group_id=range(1000), slice_value=0).to_dicts()
    assert (row["method"], row["rate"]) == ("prediction_powered", pytest.approx((100 + 900 * 0.1) / 1000))

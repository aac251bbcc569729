"""The curves, as drawn, against the stored metrics and scikit-learn."""

import hashlib
import re

import numpy as np
import pytest
from polars import col
from sklearn.metrics import auc, roc_auc_score
from support import measured

from oczy.report.curves import calibration, roc_points


def counted(run, turns):
    def split_of(group):
        return "test" if int(hashlib.md5(group.encode()).hexdigest()[:8], 16) % 4 else "dev"

    groups = [group for group in set(turns["group_id"]) if run.settings.split in ("all", split_of(group))]
    return turns.filter(col("group_id").is_in(groups)).with_columns(y=col("outcome") == "corrected")


def probes(run, critic):
    return counted(
        run, run.predictions.filter(critic=critic).join(run.traces, "turn_id").filter(kind="probe")
    )


def marks(figure, kind):
    groups = [g for g in figure.iter("g") if f"mark-{kind} role-mark" in g.get("class", "")]
    return [path for group in groups for path in group.iter("path")]


def pixels(text):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", text), float)


def in_units(figure, points):
    """The first line is the diagonal, from (0, 0) to (1, 1)."""
    origin, corner = pixels(marks(figure, "line")[0].get("d"))
    return (points - origin) / (corner - origin)


def drawn_areas(figure):
    """By the name that the legend gives to each line's colour."""
    keys = {"symbol": [], "label": []}
    for group in figure.iter("g"):
        if role := re.search("role-legend-(symbol|label)", group.get("class", "")):
            keys[role[1]].append(group[0])
    names = {s.get("stroke"): text.text.split()[0] for s, text in zip(*keys.values(), strict=True)}
    return {
        names[line.get("stroke")]: auc(*in_units(figure, pixels(line.get("d"))).T)
        for line in marks(figure, "line")[1:]
    }


def test_each_drawn_roc_has_the_stored_area_and_scikit_learns(each_split):
    areas = drawn_areas(each_split.page.by_id("roc"))
    stored = dict(each_split.metrics.filter(metric="accept_pred_auc").select("subject", "value").rows())
    assert len(areas) == 7
    assert areas == pytest.approx(stored, abs=1e-4)
    for critic, area in areas.items():
        turns = probes(each_split, critic)
        assert area == pytest.approx(roc_auc_score(turns["y"], turns["p_corrected"]), abs=1e-4)


def test_each_drawn_reply_roc_has_the_stored_area(each_split):
    areas = drawn_areas(each_split.page.by_id("reply-roc"))
    stored = each_split.metrics.filter(metric="reply_auc", condition="stripped")
    assert (
        {"world_model", "text"}
        < set(areas)
        <= {"world_model", "likelihood", "text", "lexical", "reader", "overlap"}
    )
    assert areas == pytest.approx(
        {name: stored.filter(subject=name)["value"].item() for name in areas}, abs=1e-4
    )


def test_a_long_roc_is_thinned_and_keeps_its_area():
    random = np.random.default_rng(0)
    y = random.random(50_000) < 0.3
    scores = y + random.normal(size=len(y))
    points = roc_points([(int(not each), int(each)) for each in y[np.argsort(-scores)]])
    assert len(points) <= 402
    assert (points[0], points[-1]) == ((0, 0), (1, 1))
    assert auc(*np.array(points).T) == pytest.approx(roc_auc_score(y, scores), abs=2e-4)


def test_calibration_points_are_the_bins_behind_the_stored_error(each_split):
    turns = probes(each_split, "hidden")
    p, y = turns["p_corrected"].to_numpy(), turns["y"].to_numpy()
    bins = np.minimum((p * 10).astype(int), 9)
    expected = np.array([(p[bins == b].mean(), y[bins == b].mean(), sum(bins == b)) for b in np.unique(bins)])
    with measured(each_split.artifacts, each_split.settings, only=["sampled_turns"]) as connection:
        found = np.array(calibration(connection, "hidden"))
    assert found == pytest.approx(expected)
    error = each_split.metrics.filter(metric="calibration_error", subject="hidden")["value"].item()
    assert np.average(abs(found[:, 0] - found[:, 1]), weights=found[:, 2]) == pytest.approx(error)
    figure = each_split.page.by_id("calibration")
    drawn = pixels(" ".join(point.get("transform") for point in marks(figure, "symbol")))
    assert in_units(figure, drawn) == pytest.approx(expected[:, :2], abs=1e-4)

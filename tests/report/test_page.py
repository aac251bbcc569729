"""The whole page: on the fake run, on thin and hostile ones, and in a browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import combinations

import polars as pl
import pytest
from browser import chromium, set_width
from support import FakeModel, build_stages, episode, stored_tables, write_curriculum

from oczy.report.labels import placed, width, wrapped
from oczy.report.stamp import stamp

CHARTS = 11
MARKUP = "</text></svg><script>alert(1)</script><img src=x> & `b` {{ 7 * 7 }} <!--oczy:stamp-->"
NAMES = [
    "<b>&amp;</b>",
    "__proto__",
    "'\"\\ datum.x",
    "W" * 300,
    "長い名前😀" * 20,
    "nul\x00\u202e\nend",
    MARKUP,
]
WORDS = ["tender", "mole", "quill", "yoke", "ferry", "igloo", "zebra"]


def small_run(folder, *lesson_sets, model=None, **settings):
    curriculum = write_curriculum(folder / "lessons", *lesson_sets)
    quick = {"critic": {"folds": 2, "epochs": 5}, "metrics": {"resamples": 100}}
    return build_stages(folder, curriculum=curriculum, model=model, **quick | settings)


def lessons(count, **fields):
    return {
        "name": "Few",
        "episodes": [episode(word, f"{word[::-1]} boat", **fields) for word in WORDS[:count]],
    }


def empty_charts(run):
    figures = list(run.page.iter("figure"))
    assert len(figures) == CHARTS
    assert not re.search(r"\b(None|nan|NaN|undefined|null)\b", run.page.find("body").words)
    return {figure.get("id"): figure.words for figure in figures if figure.find(".//svg") is None}


def claims(run):
    return [article.words for article in run.page.by_id("verdicts").iter("article")]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, report_of):
    sets = [
        {"name": name, "episodes": [episode(word, f"{word[::-1]} boat")]}
        for name, word in zip(NAMES, WORDS, strict=True)
    ]
    probe = {"request": f"{MARKUP} {'x' * 2000}", "expected": "nothing said", "category": "scope"}
    sets[0]["episodes"][0]["probes"].append(probe)
    return report_of(small_run(tmp_path_factory.mktemp("hostile"), *sets))


def test_the_page_stands_alone_and_shows_the_stored_verdicts_first(whole):
    assert '<meta name="oczy.format" content="1">' in whole.html
    assert [section.get("id") for section in whole.page.iter("section")][:2] == ["verdicts", "criteria"]
    shown = [article.get("class").split()[-1] for article in whole.page.iter("article")]
    assert shown == whole.verdicts["verdict"].to_list()[:3]
    assert empty_charts(whole) == {}
    assert all("n = " in figure.find("figcaption/p").words for figure in whole.page.iter("figure"))
    assert not re.search(r'<script|src=|href="[^#]|url\(|@import', whole.html)
    assert len(whole.html.encode()) < 400_000


def test_the_criteria_are_the_stored_ones_with_both_gaps_side_by_side(whole):
    columns = [
        ("marker_free_uptake_gap", "stripped"),
        ("uptake_gap_vs_text", "stripped"),
        ("false_plasticity_rate", "marked"),
        ("modulator_outcome_corr", "marked"),
    ]
    rows = whole.page.by_id("criteria").findall(".//table[2]/tbody/tr")
    names = [row.find("th/code").text for row in rows]
    assert len(names) == 10
    assert {name for name in names if name.endswith("*")} == {"oracle*", "prediction_error*"}
    for name, row in zip(names, rows, strict=True):
        for (metric, condition), cell in zip(columns, row.findall("td"), strict=True):
            key = {"metric": metric, "subject": name.rstrip("*")}
            stored = whole.metrics.filter(**key, condition=condition).row(0, named=True)
            numbers = [stored[end] for end in ("value", "ci_low", "ci_high") if stored[end] is not None]
            shown = [float(each) for each in re.findall(r"-?\d\.\d+", cell.words)]
            assert shown == pytest.approx(numbers, abs=0.00501)
            assert (stored["reason"] or "") in cell.words
            verdicts = [mark.get("class") for mark in cell.iter("small")]
            assert verdicts == whole.verdicts.filter(**key)["verdict"].to_list()


@pytest.mark.slow
def test_the_bytes_depend_on_neither_process_nor_path_nor_row_order(whole, report_of, tmp_path):
    assert report_of(whole.artifacts).html == whole.html
    moved = {
        stage: shutil.copytree(path, tmp_path / "[moved]" / stage) for stage, path in whole.artifacts.items()
    }
    for table, file in stored_tables(moved).items():
        getattr(whole, table.name).sample(fraction=1, shuffle=True, seed=0).write_parquet(file)
    script = """
import pathlib
from oczy.core.settings import Settings
from oczy.pipeline.building import build, inputs_from
from oczy.pipeline.graph import CURRICULUM
artifacts = {folder.name: folder for folder in pathlib.Path("[moved]").absolute().iterdir()}
build(CURRICULUM[-1], Settings(metrics={"resamples": 100}), inputs_from(artifacts), pathlib.Path())
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"}, cwd=tmp_path, check=True
    )
    assert (tmp_path / "report.html").read_bytes() == whole.path.read_bytes()


def test_one_class_only(tmp_path, report_of):
    class Stubborn(FakeModel):
        def _answer(self, text):
            return super()._answer("")

    run = report_of(small_run(tmp_path, lessons(4), model=Stubborn(), conversation={"chatter_share": 0.0}))
    reason = run.predictions["unfit_reason"].drop_nulls().unique().item()
    empty = empty_charts(run)
    assert all(reason in empty[key] for key in ("roc", "calibration", "leads", "auc-by-lesson_set"))
    assert all("inconclusive" in claim and reason in claim for claim in claims(run))
    assert all(reason in run.page.by_id(key).words for key in ("missed", "wrong-predictions"))
    assert "no accepted turn is counted" in run.page.by_id("false-alarms").words


@pytest.mark.slow
def test_one_group_has_values_without_intervals_and_one_split_has_nothing(tmp_path, report_of):
    built = small_run(tmp_path, lessons(1), conversation={"chatter_share": 0.0})
    run = report_of(built)
    assert "uptake" not in empty_charts(run)
    assert "too few groups for an interval" in run.page.by_id("uptake").find(".//*[@class='missing']").words
    sizes = {split: report_of(built, split, remeasure=True) for split in ("dev", "test")}
    (nothing,) = (each for each in sizes.values() if not each.metrics["n"].sum())
    assert len(empty_charts(nothing)) == CHARTS
    assert "no turn of this kind in the split" in empty_charts(nothing)["uptake"]


@pytest.mark.slow
def test_only_some_modulators(tmp_path, report_of):
    run = report_of(small_run(tmp_path, lessons(7), replay={"modulators": ["never"]}))
    assert "world_model was not replayed" in claims(run)[1]
    assert "No signal of this kind was run" in empty_charts(run)["reply-roc"]
    assert "world_model was not run" in run.page.by_id("missed").words
    assert all(f"{name} was not run" in run.page.by_id("criteria").words for name in ("lexical", "text"))


@pytest.mark.slow
def test_no_transfer_probe_and_no_category(tmp_path, report_of):
    plain = lessons(7)
    for each in plain["episodes"]:
        for probe in each["probes"]:
            del probe["category"]
    empty = empty_charts(report_of(small_run(tmp_path, plain)))
    assert all("no turn of this kind" in empty[key] for key in ("uptake", "tradeoff"))
    assert all("has a category" in empty[f"{name}-by-category"] for name in ("auc", "accuracy"))
    assert "accuracy-by-lesson_set" not in empty


def test_many_lesson_sets_are_capped_and_counted(whole, tmp_path, report_of):
    built = whole.artifacts | {"metrics": shutil.copytree(whole.artifacts["metrics"], tmp_path / "metrics")}
    first = whole.metric_slices.filter(slice="lesson_set", slice_value="Facts")
    many = pl.concat(first.with_columns(slice_value=pl.lit(f"Set {number}")) for number in range(200))
    many.write_parquet(built["metrics"] / "metric_slices.parquet")
    run = report_of(built)
    assert "the first 24 of 200" in run.page.by_id("accuracy-by-lesson_set").words
    assert len(run.html.encode()) < 500_000


def test_users_text_stays_text(hostile, whole):
    assert {node.tag for node in hostile.page.iter()} <= {node.tag for node in whole.page.iter()}
    assert hostile.html.count("<!--oczy:stamp-->") == 1
    assert not {"\x00", "\u202e"} & set(hostile.html)
    figure = hostile.page.by_id("accuracy-by-lesson_set")
    assert set(NAMES[:3]) <= {label.text for label in figure.iter("text")}
    assert {NAMES[3], NAMES[4], MARKUP} <= {cell.text for cell in figure.iter("th")}
    assert MARKUP in hostile.page.by_id("oracle-failures").words


def test_long_names_keep_both_ends_and_equal_points_get_labels_apart():
    lines = wrapped("Lessons " + "of the harbour " * 9 + "part 12", 100)
    assert lines[0].startswith("Lessons") and lines[-1].endswith("part 12")
    assert len(lines) == 3 and max(map(width, lines)) <= 100
    boxes = placed([(0, 260)] * 8, ["prediction_error*"] * 8, [], (0, 0, 290, 260))
    assert all(0 <= top < bottom <= 260 for _, top, _, bottom in boxes)
    assert all(a[3] <= b[1] or b[3] <= a[1] for a, b in combinations(boxes, 2))


_LAYOUT = """
const box = node => node.getBoundingClientRect(), charts = [...document.querySelectorAll('svg')];
const outside = (a, b) =>
    a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
return {
    sizes: charts.map(svg => Math.min(box(svg).width / 2, box(svg).height)),
    clipped: charts.flatMap(svg => [...svg.querySelectorAll('text')]
        .filter(text => text.textContent && outside(box(text), box(svg))).map(text => text.textContent)),
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    verdicts_first: [...document.querySelectorAll('table, svg')]
        .every(node => box(node).top > box(document.querySelector('#verdicts')).bottom),
    styled: getComputedStyle(document.querySelector('.claims')).display,
}
"""


@pytest.mark.slow
def test_in_a_browser_it_asks_for_nothing_and_fits_a_desktop_and_a_phone(whole, hostile, tmp_path):
    withdrawn = tmp_path / "withdrawn.html"
    stamped = stamp(hostile.html, name="W" * 200, facts={"Model": "m" * 200}, invalidated=MARKUP)
    withdrawn.write_text(stamped, encoding="utf-8")
    with chromium() as browser:
        for path, run in ((whole.path, whole), (withdrawn, hostile)):
            browser.get(path.as_uri())
            browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
            for pixels in (1280, 900, 360):
                set_width(browser, pixels)
                layout = browser.execute_script(_LAYOUT)
                sizes = layout.pop("sizes")
                assert len(sizes) == CHARTS - len(empty_charts(run)) and min(sizes) > 100
                assert layout == {"clipped": [], "overflow": 0, "verdicts_first": True, "styled": "grid"}
        events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
        sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        asked = [each["request"]["url"] for each in sent if each["documentURL"].startswith("file:")]
        assert asked == [whole.path.as_uri(), withdrawn.as_uri()]
        assert browser.get_log("browser") == []  # a request that the policy blocked would be logged here

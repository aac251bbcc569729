"""The code benchmark as a stage: on a fake model that follows its notes, and on the real small one."""

import json
from unittest.mock import patch

import polars as pl
import pytest
from support import SMALL_MODEL, FakeModel, built, oczy, record_fake_run
from upstreams import completion, scripted

import oczy as api
from oczy.model.calls import Completion

pytestmark = pytest.mark.slow

ITEMS = ("anvil", "bell", "candle", "drum", "easel", "flute", "gong", "harp")
HIDDEN = "# hidden"


def task(item):
    return {
        "ask": f"{item}?",
        "function": item,
        "test": f"assert {item}() == 2.5  {HIDDEN}",
        "solution": f"def {item}(): return shop.price() / 100  {HIDDEN}",
        "guess": f"def {item}(): return shop.price()  {HIDDEN}",
    }


def library(price=250):
    """The fake reader takes only a reply with a marker for a correction, which leaves out the last two."""
    conventions = [
        {
            "name": f"hidden {item}",
            "teach": [[f"Price the {item}.", "shop.price()", f"{'No, ' * (at < 6)}that is in cents."]],
            "tasks": [task(item)],
        }
        for at, item in enumerate(ITEMS)
    ]
    control = {"ask": "raw?", "function": "raw", "test": "assert raw() == 250"}
    modules = {"shop": f"def price(): return {price}  {HIDDEN}"}
    return {"system": "Code only.", "modules": modules, "conventions": conventions, "controls": [control]}


def follow_notes(self, text):
    code = f"def {text.split()[-1][:-1]}():\n    return shop.price(){' / 100' * ('cents' in text)}"
    return Completion(f"Try:\n```python\n{code}\n```", (-1.0,), False, self.state(text))


def bench(folder, content, name, *overrides, stage=None):
    (folder / f"{name}.json").write_text(json.dumps(content))
    overrides = ("bench.names=code", f"bench.data={folder / name}.json", "metrics.resamples=100", *overrides)
    with patch.object(FakeModel, "_answer", follow_notes):
        return record_fake_run(folder / "home", name, stage, overrides=overrides)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    bench(folder, library(), "all")
    return folder


def test_the_figures(folder):
    rows = api.view("metrics", run="all", home=folder / "home").iter_rows(named=True)
    figures = {(row["metric"], row["subject"], row["condition"]): row for row in rows}

    def values(metric, condition, *subjects):
        return [figures[metric, subject, condition]["value"] for subject in subjects]

    everyone = ("plain", "nearest", "taught", "ceiling")
    assert values("code_accuracy", "conventions", *everyone) == [0, 1, 0.75, 1]
    assert values("code_recall", "conventions", *everyone) == [0, 1, 0.75, 1]
    assert values("code_accuracy", "controls", *everyone) == [1, 0, 1, 1]
    assert values("code_note_rate", "controls", *everyone) == [0, 1, 0, 0]
    assert values("code_gap", "controls", "nearest", "taught") == [-1, 0]
    assert values("code_gap_vs_nearest", "conventions", "taught") == [-0.25]
    gap = figures["code_gap", "taught", "conventions"]
    assert (gap["ci_low"] < gap["value"] == 0.75 < gap["ci_high"], gap["n_groups"]) == (True, 8)


def test_no_test_solution_name_or_source_reaches_a_prompt(folder):
    turns = api.view("bench_turns", run="all", home=folder / "home")
    assert turns["prompt"].str.starts_with("Code only.").all()
    assert not turns["prompt"].str.contains("hidden|def |assert").any()
    assert set(turns.select("outcome", "failure").iter_rows()) == {
        ("accepted", None),
        ("corrected", "AssertionError"),
    }


def test_a_split_is_taught_everything_and_asked_just_what_the_metrics_count(folder):
    asked = []
    for split in ("dev", "test"):
        bench(folder, library(), split, f"split={split}")
        turns, metrics = (api.view(it, run=split, home=folder / "home") for it in ("bench_turns", "metrics"))
        assert 0 < len(turns) == metrics.filter(metric="code_accuracy")["n"].sum()
        asked += turns.select("subject", "prompt").rows()
    whole = api.view("bench_turns", run="all", home=folder / "home")
    assert sorted(asked) == sorted(whole.select("subject", "prompt").rows())


def test_the_key_holds_the_library(folder):
    same, other = (bench(folder, library(it), "again", stage="code") for it in (250, 250.0))
    assert (same.record("code").status, other.record("code").status) == ("cached", "built")


def test_an_upstream_writer_gets_the_same_prompts_and_the_same_grades(folder):
    with scripted() as upstream:
        upstream.script = lambda call: call.send(completion(follow_notes(FakeModel(), call.asked).text))
        bench(folder, library(), "upstream", *upstream.overrides, stage="code")
    local, remote = (api.view("bench_turns", run=it, home=folder / "home") for it in ("all", "upstream"))
    assert local.select("answer", "outcome").equals(remote.select("answer", "outcome"))
    sent = {"\n".join(each["content"] for each in call.body["messages"]) for call in upstream.calls}
    assert sent == set(local["prompt"])


def test_it_runs_only_when_it_is_named(tmp_path):
    plan = oczy(tmp_path / "home", "bench", "--model", SMALL_MODEL, "--dry-run", "--json")
    stages = {each["stage"] for each in json.loads(plan.stdout)["stages"]}
    assert "chat" in stages and "code" not in stages


def test_the_real_model_writes_code_that_follows_a_correction(tmp_path, server):
    (tmp_path / "own.toml").write_text(
        """
        [[conventions]]
        name = "port"
        teach = [["Which port does our staging server use?", "Port 80.", "No, staging uses port 7351."]]
        [[conventions.tasks]]
        ask = "Write a Python function staging_port() that returns the port of our staging server."
        function = "staging_port"
        test = "assert int(staging_port()) == 7351"

        [[controls]]
        ask = "Write a Python function add(a, b) that returns the sum."
        function = "add"
        test = "assert add(2, 3) == 5"
        """
    )
    flags = ("code", "--data", "own.toml", "--model", SMALL_MODEL, "--set", "code.answer_tokens=64")
    assert built(oczy(tmp_path / "home", "bench", *flags, "--json", env=server.env))[0] == "code"
    turns = api.view("bench_turns", home=tmp_path / "home").filter(
        pl.col("subject").is_in(["plain", "taught"])
    )
    assert set(turns.filter(outcome="accepted").select("subject", "category").iter_rows()) == {
        ("plain", "control"),
        ("taught", "control"),
        ("taught", "other"),
    }, turns["answer"].to_list()
    assert "code_gap" in oczy(tmp_path / "home", "bench", *flags).stdout

"""The benchmarks: their figures against Polars on the fake model, and the command on the real one."""

import json

import polars as pl
import pytest
from support import built, model_calls, oczy, record_fake_run, statuses, with_other_answers

import oczy as api
from oczy.pipeline.pages import write_report
from oczy.report.benches import LAYOUTS

pytestmark = pytest.mark.slow

ALL = (
    "bench.names=memory,cortex,needle,qa,chat,facts,code",
    "critic.folds=3",
    "metrics.resamples=100",
    "needle.cases=6",
)
# `weights` trains on a real model, in tests/consolidation.
FAKED = {name: layout for name, layout in LAYOUTS.items() if name != "weights"}
PASSED = (pl.col("outcome") == "accepted").cast(float)


@pytest.fixture(scope="module")
def benched(tmp_path_factory):
    home = tmp_path_factory.mktemp("bench") / "home"
    record_fake_run(home, "all", limit=24, overrides=ALL)
    return home


@pytest.fixture(scope="module")
def figures(benched):
    rows = api.view("metrics", home=benched).iter_rows(named=True)
    return {(row["metric"], row["subject"], row["condition"]): row for row in rows}


def turns(home, bench, **where):
    return api.view("bench_turns", home=home).filter(bench=bench, **where)


def test_every_figure_is_laid_out_and_has_an_interval_and_there_is_no_verdict(benched, figures):
    assert {key[0] for key in figures} == {metric for layout in FAKED.values() for metric in layout.metrics}
    for (metric, _, _), row in figures.items():
        assert metric in ("bytes_held", "stray_note_rate") or row["ci_low"] <= row["value"] <= row["ci_high"]
    assert api.view("verdicts", home=benched).is_empty()
    assert api.view("bench_turns", home=benched)["turn_id"].is_unique().all()


@pytest.mark.parametrize("memory", ["notes", "index"])
def test_the_memory_figures(benched, figures, memory):
    def value(metric, subject=memory, condition="world_model"):
        return figures[metric, subject, condition]["value"]

    def accuracy(**where):
        return own.filter(kind="probe", **where).select(PASSED.mean()).item()

    own = turns(benched, "memory", subject=memory, modulator="world_model")
    assert value("accuracy") == pytest.approx(accuracy(phase="live"))
    assert value("accuracy_without_traces") == pytest.approx(accuracy(phase="without_traces"))
    assert own.filter(phase="without_traces")["note"].is_null().all() == (memory == "notes")
    asked_again = own.filter(phase="final")["position"].to_list()
    assert len(asked_again) < len(own.filter(phase="live", kind="probe"))  # some values were updated since
    live = own.filter(pl.col("position").is_in(asked_again), phase="live")
    lost = live.select(PASSED.mean()).item() - accuracy(phase="final")
    assert value("forgetting") == pytest.approx(lost)
    accepted = own.filter(pl.col("kind") != "probe", outcome="accepted")
    assert value("false_note_rate") == pytest.approx((accepted["plasticity"] > 0.5).mean())
    gain = value("accuracy") - value("accuracy", condition="reply_only")
    assert value("gap_vs_reply_only") == pytest.approx(gain)
    sizes = api.view("memory_sizes", home=benched).filter(subject=memory, modulator="world_model")
    assert value("bytes_held") == sizes["bytes"].item() > 1000


def test_recall_and_co_recall(benched, figures):
    asked = turns(benched, "needle", subject="auto_prefix")
    cases = asked.group_by("group_id", "filler_tokens", "category").agg(PASSED.min(), facts=pl.len())
    assert (len(cases), set(cases["facts"])) == (6 * 2 * 2, {3})
    recall, co_recall = (figures[metric, "auto_prefix", None] for metric in ("recall", "co_recall"))
    assert recall["value"] == pytest.approx(asked.select(PASSED.mean()).item())
    assert (co_recall["value"], co_recall["n"]) == (pytest.approx(cases["outcome"].mean()), len(cases))
    assert 0 == figures["recall", "none", None]["value"] < co_recall["value"] < recall["value"]
    assert figures["recall_gap", "auto_prefix", None]["value"] == pytest.approx(recall["value"] - 1)


def test_the_chat_and_facts_figures(benched, figures):
    def value(metric, subject="served"):
        return figures[metric, subject, None]["value"]

    cases = turns(benched, "chat", subject="served")
    assert (value("chat_accuracy"), len(cases)) == (pytest.approx(cases.select(PASSED.mean()).item()), 24)
    assert value("chat_gap") == pytest.approx(value("chat_accuracy") - value("chat_accuracy", "nearest"))
    taught, untaught = (
        turns(benched, "facts", subject="nearest", category=it) for it in ("taught", "untaught")
    )
    assert (len(taught), len(untaught)) == (22, 2)
    assert value("fact_accuracy", "plain") == 0 < value("fact_accuracy", "nearest")
    assert value("fact_accuracy", "nearest") == pytest.approx(taught.select(PASSED.mean()).item())
    assert value("stray_note_rate", "nearest") == untaught["note"].is_not_null().mean()


def test_a_users_cases_are_keyed_by_their_content(tmp_path):
    def bench(name, value):
        fact = {"src": "Who built the Vesna?", "rephrase": "Who has built the Vesna?", "alt": value}
        (tmp_path / name).write_text(json.dumps(fact))
        overrides = ("bench.names=facts", f"bench.data={tmp_path / name}")
        return record_fake_run(tmp_path / "home", name, "facts", overrides=overrides).record("facts").status

    assert [bench("a", "Orlo"), bench("b", "Orlo"), bench("b", "Kade")] == ["built", "cached", "built"]


def test_a_question_that_recalls_nothing_is_the_plain_models(benched):
    plain, taught = (turns(benched, "qa", subject=name).sort("request") for name in ("plain", "taught"))
    assert (plain["prompt"] == taught["prompt"]).equals(taught["note"].is_null())
    assert taught["note"].is_not_null().any()


def test_steering_alone_has_no_note_in_its_prompts(benched):
    prompts = dict(turns(benched, "cortex", modulator="oracle").group_by("subject").agg("prompt").iter_rows())
    assert prompts["cortex"] == prompts["none"] != prompts["prefix"]
    assert not turns(benched, "cortex", subject="contrastive")["note"].count()


def test_changing_every_expected_answer_changes_no_prompt_of_any_memory(benched, tmp_path):
    changed = with_other_answers(tmp_path / "changed")
    home = tmp_path / "home"
    record_fake_run(home, "x", "memory", curriculum=str(changed), limit=24, overrides=ALL)
    old, new = (turns(each, "memory", modulator="oracle") for each in (benched, home))
    assert old["prompt"].equals(new["prompt"])
    assert not old["outcome"].equals(new["outcome"])


def test_the_report_has_a_chart_for_every_metric(benched):
    page = write_report(benched, None).read_text()
    for name, layout in FAKED.items():
        assert f'id="bench-{name}"' in page
        assert all(f'<figure id="{metric}">' in page for metric in layout.metrics)
    assert "Nothing to plot" not in page
    assert "Near twins" in page


def test_the_command_on_the_real_model_records_a_run_that_is_cached_and_can_be_compared(home, server):
    def bench(*flags):
        sizes = ("--set", "needle.cases=3", "--set", "needle.filler_tokens=512")
        return oczy(home, "bench", "needle", "--from", "first", *sizes, *flags, env=server.env)

    first = bench("--name", "needle", "--json")
    assert built(first) == ["needle", "metrics", "report"]
    recall = dict(
        api.sql("select subject, value from metrics where metric = 'recall'", home=home).iter_rows()
    )
    assert recall["none"] < 0.1 < 0.4 < recall["auto_prefix"] <= recall["hand_prefix"]
    times = api.view("stage_times", run="needle", home=home).row(0, named=True)
    assert (
        times["prompts_asked"] > times["prompts_distinct"] >= times["model_calls"] == model_calls(first) > 0
    )
    assert 0 < times["model_seconds"] == pytest.approx(times["seconds"] - times["other_seconds"])
    assert "hand_prefix" in bench("--name", "again").stdout
    assert set(statuses(bench("--force", "--dry-run", "--json")).values()) == {"stale"}
    assert "co_recall" in oczy(home, "diff", "needle", "again").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bench", "nedle"), "no benchmark 'nedle'; did you mean 'needle'?"),
        (("bench", "--logs", "mine"), "--logs: benchmarks need probes"),
        (("bench", "--set", "bench.memories=tape"), "--set: bench.memories: should be"),
        (("bench", "needle", "--data", "x"), "--data: is for"),
        (("bench", "code", "--data", "absent.toml"), "absent.toml: cannot be read"),
        (("bench", "chat", "--data", "absent.json"), "absent.json: cannot be read"),
        (("run", "needle"), "`oczy bench needle` runs it"),
    ],
)
def test_bad_input(tmp_path, arguments, message):
    done = oczy(tmp_path / "home", *arguments)
    assert done.returncode == 2
    assert message in done.stderr

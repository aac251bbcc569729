"""The stages' outputs, on the fake model."""

import polars as pl
import pytest
from polars import col
from support import FakeModel, build_stages, stored_tables

from oczy.agent.evidence import reading_prompt
from oczy.agent.modulators import MODULATORS
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.critic.critic import Critic
from oczy.critic.saved import load_critic
from oczy.pipeline.building import only
from oczy.stages.curriculum.curriculum import read_curriculum


@pytest.fixture(scope="module")
def tables(fake_run):
    return {table.name: pl.read_parquet(file) for table, file in stored_tables(fake_run).items()}


def test_a_higher_limit_keeps_the_same_groups(fake_run, tmp_path):
    few = read_curriculum(build_stages(tmp_path, last="curriculum", limit=8)["curriculum"]).groups
    many = read_curriculum(fake_run["curriculum"]).groups
    assert (len(few), len(many)) == (8, 40)
    assert set(few) < set(many)


def test_rollout_learns_from_markers_and_leaves_some_groups_untaught(tables):
    traces = tables["traces"]
    assert traces["turn_id"].is_unique().all()
    assert (
        traces["signal"]
        == traces["reply"].str.contains_any(list(Settings().markers), ascii_case_insensitive=True)
    ).all()
    taught = [set(traces.filter(kind="teach", seed=seed)["group_id"]) for seed in (0, 1)]
    assert len(taught[0]) == len(taught[1]) == 32
    assert taught[0] != taught[1]


def test_strip_changes_acceptances_too_and_encodes_them_anew(tables):
    both = tables["traces"].join(tables["stripped_replies"], on="turn_id")
    changed = both.filter(col("reply") != col("reply_right"))
    assert set(changed["outcome"]) == {"accepted", "corrected"}
    prompts = [
        reading_prompt(Exchange(*row)) for row in changed.select("request", "answer", "reply_right").rows()
    ]
    assert changed["reply_hidden_right"].to_list() == [
        state.tolist() for state in FakeModel().encode(prompts, [1])
    ]


def test_every_critic_scores_every_turn_with_the_fold_that_held_its_group_out(tables, fake_run):
    scored = tables["predictions"].join(tables["traces"], on="turn_id")
    counts = dict(scored.group_by("critic").len().rows())
    assert counts == dict.fromkeys(
        ["hidden", "string", "text", "logprob", "context", "lexical", "control"], len(tables["traces"])
    )
    folds = scored.filter(col("critic") != "lexical").select("group_id", "fold").unique()
    assert sorted(folds.rows()) == sorted(load_critic(fake_run["critic"]).table.fold_of.items())


def test_returns_run_along_the_conversation_and_skip_probes(tables):
    turns = (
        tables["predictions"]
        .filter(critic="hidden")
        .join(tables["traces"], on="turn_id")
        .sort("seed", "position")
    )
    turns = turns.with_columns(reward=1 - 2 * (col("outcome") == "corrected").cast(float))
    assert turns.filter(kind="probe").select((col("discounted_return") == col("reward")).all()).item()
    live = turns.filter(col("kind") != "probe", seed=0)
    assert live["discounted_return"][0] == pytest.approx(
        sum(0.95**step * r for step, r in enumerate(live["reward"]))
    )


def test_replay_holds_the_same_script_in_all_twenty_arms(tables):
    turns = tables["replay_turns"]
    arms = turns.group_by("modulator", "condition").agg("request")
    assert len(arms) == 2 * len(MODULATORS) == 20
    assert arms["request"].n_unique() == 1
    assert turns["turn_id"].is_unique().all()
    assert set(turns.filter("reads_outcome")["modulator"]) == {"oracle", "prediction_error"}
    assert turns.filter(modulator="never")["note"].is_null().all()
    assert (
        turns.filter(modulator="lexical", condition="stripped")
        .select((col("signal") == col("still_fires")).all())
        .item()
    )


def test_every_modulator_also_scores_the_oracle_arms_turns(tables):
    scored = tables["modulator_signals"].join(tables["replay_turns"], on="turn_id")
    assert set(scored["modulator_right"]) == {"oracle"}
    assert (scored["condition"] == scored["condition_right"]).all()
    assert len(scored) == 10 * len(tables["replay_turns"].filter(modulator="oracle"))


def test_replay_asks_for_the_critic_without_each_turns_group(tmp_path, monkeypatch):
    asked, without = [], Critic.without
    monkeypatch.setattr(Critic, "without", lambda self, group: asked.append(group) or without(self, group))
    built = build_stages(
        tmp_path, last="replay", limit=8, critic={"folds": 2}, replay={"modulators": ["text"]}
    )
    turns = pl.read_parquet(built["replay"] / "replay_turns.parquet")
    assert sorted(asked) == sorted(turns["group_id"])  # text's own turns, and the oracle's that it scores


def test_the_instrument_orders_the_arms_and_control_is_at_chance(tables):
    metrics = tables["metrics"]
    uptake = dict(metrics.filter(metric="uptake", condition="stripped").select("subject", "value").rows())
    assert uptake["oracle"] > uptake["always"] > uptake["never"] == 0
    assert uptake["oracle"] > 0.4  # the fake matcher goes by shared words
    control = metrics.filter(metric="accept_pred_auc", subject="control").row(0, named=True)
    assert control["ci_low"] < 0.5 < control["ci_high"]


def test_a_stage_cannot_read_a_setting_that_its_key_lacks():
    visible = only(Settings(limit=3), ("limit",))
    assert visible.limit == 3
    with pytest.raises(AttributeError):
        _ = visible.seeds

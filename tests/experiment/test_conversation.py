"""Conversations held side by side, and the wall between the agent and the answers."""

from itertools import pairwise

import polars as pl
import pytest
from support import (
    FakeModel,
    as_model,
    build_stages,
    episode,
    faking_the_encoders,
    new_agent,
    with_other_answers,
    write_curriculum,
)

from oczy.core.settings import ConversationSettings
from oczy.experiment.conversation import Conversation, play
from oczy.experiment.loading import load_curriculum
from oczy.experiment.script import write_script
from oczy.experiment.user import SimulatedUser
from oczy.store.code import code_digests

BUNDLED = load_curriculum(None)
SCRIPT = write_script(BUNDLED, ConversationSettings(), 0)


@pytest.fixture(autouse=True)
def fakes():
    with faking_the_encoders():
        yield


def conversation(modulate, script=SCRIPT):
    return Conversation(script, SimulatedUser(BUNDLED, 0, held_out=True), new_agent, modulate)


def one_turn_at_a_time(each):
    model = FakeModel()
    for before, line in pairwise([each.script[0], *each.script]):
        if line.consolidations > before.consolidations:
            each.agent().consolidate()
        question = each.ask(line)
        each.turns[line] = turn = each.respond(line, question, *model.generate([question.prompt]))
        if line.kind != "probe":
            each.agent(line.owner).learn(turn.messages, each.modulate(turn))
    return each.turns


def transcript(turns, script=SCRIPT):
    return [(turns[line].question, turns[line].exchange) for line in script]


def test_playing_ahead_changes_nothing_and_fills_batches():
    modulators = [
        lambda turn: 1.0,
        lambda turn: float(turn.reply.corrected),
        lambda turn: len(turn.reply.text) / 400,
    ]
    held, model = [conversation(modulate) for modulate in modulators], FakeModel()
    play(held, as_model(model), [1], "test")
    for each, modulate in zip(held, modulators, strict=True):
        assert transcript(each.turns) == transcript(one_turn_at_a_time(conversation(modulate)))
    assert len(model.batches) < sum(line.kind != "probe" for line in SCRIPT) / 2


def test_probes_leave_no_trace():
    without = [line for line in SCRIPT if line.kind != "probe"]
    probed, unprobed = conversation(lambda turn: 1.0), conversation(lambda turn: 1.0, without)
    play([probed, unprobed], as_model(), [1], "test")
    assert transcript(probed.turns, without) == transcript(unprobed.turns, without)


@pytest.mark.parametrize(("option", "source"), [(None, "trace"), ("consolidate_after", "summary")])
def test_a_lesson_set_consolidates_before_its_probes_or_before_the_next_lessons(tmp_path, option, source):
    first = {"name": "First", "episodes": [episode("tender", "boat")]} | ({option: True} if option else {})
    again = first | {"name": "Again", "teach_episodes": False, "consolidate_before": True}
    again["episodes"] = [episode("tender", "boat", id="again")]
    curriculum = load_curriculum(write_curriculum(tmp_path, first, again))
    script = write_script(curriculum, ConversationSettings(practice_share=0), 0)
    each = Conversation(script, SimulatedUser(curriculum, 0, held_out=True), new_agent, lambda turn: 1.0)
    play([each], as_model(), [1], "test")
    sources = [each.turns[line].question.note_source for line in script if line.kind == "probe"]
    assert sources == [source, source, "summary", "summary"]


def test_a_group_with_a_user_of_its_own_reaches_nobody_elses_prompts(tmp_path):
    taught = {"own_user": True, "episodes": [episode("tender", "boat")]}
    asked = {"teach_episodes": False, "episodes": [episode("tender", "boat", id="again")]}
    curriculum = load_curriculum(write_curriculum(tmp_path, taught, asked))
    script = write_script(curriculum, ConversationSettings(practice_share=0), 0)
    each = Conversation(script, SimulatedUser(curriculum, 0, held_out=True), new_agent, lambda turn: 1.0)
    play([each], as_model(), [1], "test")
    assert [bool(each.turns[it].question.note) for it in script if it.kind == "probe"] == [1, 1, 0, 0]


def test_changing_every_expected_answer_changes_no_prompt(tmp_path):
    changed = with_other_answers(tmp_path / "changed")
    # The critic learns from probes' outcomes, so the arms that consult it may fairly differ.
    settings = {"limit": 20, "critic": {"folds": 2}, "replay": {"modulators": ["never", "always", "lexical"]}}
    before = build_stages(tmp_path / "before", last="replay", **settings)
    after = build_stages(tmp_path / "after", last="replay", curriculum=changed, **settings)
    for stage, file in (("rollout", "traces.parquet"), ("replay", "replay_turns.parquet")):
        old, new = (pl.read_parquet(run[stage] / file) for run in (before, after))
        assert old["prompt"].equals(new["prompt"])
        assert not old["outcome"].equals(new["outcome"])


def test_the_agent_and_the_critic_cannot_import_the_curriculum():
    reachable = code_digests(
        "oczy.agent.assembly", "oczy.agent.memories", "oczy.agent.modulators", "oczy.critic.training"
    )
    assert {"oczy.agent.memory.index", "oczy.agent.cortex"} <= set(reachable)
    assert not [module for module in reachable if module.startswith("oczy.experiment")]

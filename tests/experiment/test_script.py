import pytest
from support import episode, write_curriculum

from oczy.core.resources import bundled
from oczy.core.settings import ConversationSettings
from oczy.experiment.loading import load_curriculum
from oczy.experiment.script import write_script
from oczy.experiment.user import SimulatedUser

BUNDLED, CHATS = load_curriculum(bundled("data") / "curriculum"), load_curriculum(None)


def script(seed=0, curriculum=BUNDLED, untaught=()):
    return write_script(curriculum, ConversationSettings(), seed, untaught)


def test_the_seed_sets_the_order():
    names = [[line.name for line in script(seed)] for seed in (0, 0, 1)]
    assert names[0] == names[1] != names[2]
    assert len(set(names[0])) == len(names[0])


def test_only_taught_episodes_are_practised_and_untaught_ones_are_still_probed():
    untaught = set(BUNDLED.groups[:30])
    taught = set()
    lines = script(untaught=untaught)
    for line in lines:
        if line.kind == "teach":
            taught.add(line.episode.id)
        if line.kind in ("teach", "practice"):
            assert line.episode.id in taught
            assert line.group_id not in untaught
            assert (line.request, line.rubric.expected) == (
                line.episode.initial_request,
                line.episode.corrected_label,
            )
    assert {line.kind for line in lines} == {"teach", "practice", "chatter", "probe"}
    assert sum(line.kind == "probe" for line in lines) == sum(len(each.probes) for each in BUNDLED.episodes)


def test_set_options_decide_what_is_taught_and_when_it_is_probed(tmp_path):
    dialogue = {"probe_timing": "after_episode", "episodes": [episode("a", "x"), episode("b", "y")]}
    only_probes = {"name": "quiz", "teach_episodes": False, "episodes": [episode("c", "z")]}
    lines = script(curriculum=load_curriculum(write_curriculum(tmp_path, dialogue, only_probes)))
    assert [line.kind for line in lines[:6]] == ["teach", "probe", "probe"] * 2
    assert lines[1].follows is lines[0]
    assert [(line.kind, line.follows) for line in lines if line.lesson_set == "quiz"] == [("probe", None)] * 2


@pytest.mark.parametrize("curriculum", [BUNDLED, CHATS])
def test_rollout_and_replay_share_no_phrasing(curriculum):
    def replies(held_out):
        user = SimulatedUser(curriculum, 0, held_out)
        return [
            user.reply(line, answer)
            for line in script(curriculum=curriculum)
            for answer in ("", line.rubric.expected if line.rubric else "")
        ]

    rollout, replay = replies(False), replies(True)
    rollout = [reply for reply in rollout if reply.family != "complaint"]  # only ever to a probe
    assert not {reply.family for reply in rollout} & {reply.family for reply in replay}
    assert not {reply.text for reply in rollout} & {reply.text for reply in replay}
    assert "episode" in {reply.family for reply in replay}


def test_the_grader_alone_decides_and_a_correction_states_the_label():
    user = SimulatedUser(BUNDLED, 0, held_out=False)
    for line in script():
        if line.rubric is None:
            assert not user.reply(line, "").corrected
        else:
            assert not user.reply(line, line.rubric.expected).corrected, line.name
            assert user.reply(line, "").corrected
            assert line.rubric.expected in user.reply(line, "").text


def test_in_a_chat_the_user_says_the_lesson_and_never_a_pattern():
    user = SimulatedUser(CHATS, 0, held_out=False)
    for line in script(curriculum=CHATS):
        if line.kind == "teach":
            said = user.reply(line, "").text
            assert line.episode.statement in said or line.episode.corrected_label in said
        if line.rubric and line.rubric.match_mode == "regex":
            assert line.rubric.expected not in user.reply(line, "").text

"""Gives every logged turn the critic's two probabilities: before the reply, and having read it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oczy.core.markers import has_marker
from oczy.core.progress import notice
from oczy.core.settings import Settings
from oczy.critic.critic import PORTABLE, Critic
from oczy.critic.saved import load_critic
from oczy.stages.io import Inputs, Output
from oczy.stages.logs.encoded import logged_turns
from oczy.store.schemas import SCORES


def build(settings: Settings, inputs: Inputs, out: Output) -> None:
    critic = load_critic(inputs.artifacts["critic"])
    if "logprob" in critic.networks and PORTABLE not in critic.networks:
        notice("score: this critic has no portable reader; `oczy run critic --from RUN` trains one that has")
    out.write("scores", _scores(critic, inputs.artifacts["encode"], settings))


def _scores(critic: Critic, folder: Path, settings: Settings) -> Iterator[dict[str, Any]]:
    for shard in logged_turns(folder):
        for fold, turns in critic.held_out(shard, lambda turn: turn.group):
            before = fold.predict("hidden", [turn.marked.answered for turn in turns], fine=True)
            after = iter(fold.read_logged([turn.marked for turn in turns if turn.has_reply]))
            for turn, p_corrected in zip(turns, before["p_corrected"], strict=True):
                yield SCORES.blank | {
                    "turn_id": turn.turn_id,
                    "group_id": turn.group,
                    "p_corrected": float(p_corrected),
                    "p_correction": float(next(after)) if turn.has_reply else None,
                    "has_marker": has_marker(turn.marked.reply, settings.markers) if turn.has_reply else None,
                    "unfit_reason": critic.unfit_reason,
                    "reader_unfit_reason": critic.reader_unfit_reason,
                }

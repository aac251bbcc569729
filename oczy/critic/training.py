"""Fits the critic, the reply readers and the baselines on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oczy.agent.evidence import Heard
from oczy.critic.critic import READER, REPLY_TEXT, Critic, reader_blocks, stack_blocks
from oczy.critic.features import NETWORKS, RequestTable, answer_terms, terms
from oczy.critic.folds import MEMBERS, assign_folds, split_rows
from oczy.critic.network_fit import SideTargets, fit_network
from oczy.critic.text_fit import fit_text
from oczy.progress import progress_bar
from oczy.settings import CriticSettings

_MIN_GROUPS = MEMBERS + 1
_MIN_GROUPS_PER_CLASS = 3  # one to hold out, one to calibrate on, one to learn from


@dataclass(frozen=True)
class Example:
    marked: Heard
    stripped: Heard
    group: str
    corrected: bool
    over_generalised: bool  # the answer applied another of the group's lessons
    successor: int | None  # the example that follows it in its conversation


def fit_critic(examples: Sequence[Example], settings: CriticSettings) -> Critic:
    turns = [example.marked.answered for example in examples]
    groups = [example.group for example in examples]
    corrected = np.array([example.corrected for example in examples])
    fold_of = assign_folds(groups, settings.folds)
    table = RequestTable([turn.request for turn in turns], groups, corrected.tolist(), fold_of)
    critic = Critic(table, float(corrected.mean()), _why_unfit(examples))
    if critic.unfit_reason:
        return critic

    split, rates = split_rows(groups, fold_of), table.rates(table.requests, groups)
    side = SideTargets([e.successor for e in examples], np.array([e.over_generalised for e in examples]))
    # The readers learn from both conditions. A reply that had no marker is the same in both, and counts once.
    pairs = [(row, example.marked) for row, example in enumerate(examples)]
    pairs += [(row, e.stripped) for row, e in enumerate(examples) if e.stripped.reply != e.marked.reply]
    rows, replies = [row for row, _ in pairs], [heard for _, heard in pairs]
    reply_split = split_rows([groups[row] for row in rows], fold_of)

    with progress_bar("critic", len(NETWORKS) + 3, "models") as done:
        for name, features in NETWORKS.items():
            blocks, own_rates = stack_blocks(name, turns), rates if features.uses_rate else None
            heads = side if name == "hidden" else None
            critic.networks[name] = fit_network(blocks, own_rates, corrected, split, settings, heads)
            done(1)
        critic.networks[READER] = fit_network(
            reader_blocks(replies), rates[rows], corrected[rows], reply_split, settings
        )
        done(1)
        critic.texts["text"] = fit_text([answer_terms(turn) for turn in turns], corrected, split)
        done(1)
        critic.texts[REPLY_TEXT] = fit_text(
            [terms(heard.reply) for heard in replies], corrected[rows], reply_split
        )
        done(1)
    return critic


def _why_unfit(examples: Sequence[Example]) -> str | None:
    corrected, accepted = ({e.group for e in examples if e.corrected == outcome} for outcome in (True, False))
    if not (corrected and accepted):
        return f"one class only: every training turn was {'corrected' if corrected else 'accepted'}"
    if len(corrected | accepted) < _MIN_GROUPS or min(len(corrected), len(accepted)) < _MIN_GROUPS_PER_CLASS:
        return f"too few groups: the critic needs {_MIN_GROUPS}, and each outcome in {_MIN_GROUPS_PER_CLASS}"
    return None

"""Fits the critic, the reply readers and the baselines on the same folds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oczy.agent.evidence import Heard
from oczy.core.progress import notice, progress_bar
from oczy.core.settings import CriticSettings
from oczy.critic.critic import PORTABLE, READER, REPLY_TEXT, Critic, reader_blocks, stack_blocks
from oczy.critic.features import NETWORKS, RequestTable, answer_terms, terms
from oczy.critic.folds import MEMBERS, Split, assign_folds, split_rows
from oczy.critic.network_fit import SideTargets, fit_network
from oczy.critic.scorers import Network
from oczy.critic.text_fit import fit_text
from oczy.model.calls import Vector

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


class Scripted(NamedTuple):
    """A reply of the bundled exchanges, which has no answer-time state."""

    group: str
    corrected: bool
    reply_hidden: Vector


def fit_critic(
    examples: Sequence[Example],
    settings: CriticSettings,
    *,
    without: Collection[str] = (),
    scripted: Sequence[Scripted] = (),
) -> Critic:
    """`without` names baselines to leave out. With `scripted` replies, there is a portable reader too."""
    turns = [example.marked.answered for example in examples]
    groups = [example.group for example in examples]
    corrected = np.array([example.corrected for example in examples], bool)
    fold_of = assign_folds(groups, settings.folds)
    table = RequestTable([turn.request for turn in turns], groups, corrected.tolist(), fold_of)
    critic = Critic(table, float(corrected.mean()) if examples else 0.5, _why_unfit(examples))
    if critic.unfit_reason:
        notice(f"critic: {critic.unfit_reason}; it gives the base rate, and its metrics are NULL")
        return critic

    split, rates = split_rows(groups, fold_of), table.rates(table.requests, groups)
    side = SideTargets([e.successor for e in examples], np.array([e.over_generalised for e in examples]))
    pairs = _replies(examples)
    rows, replies = [row for row, _ in pairs], [heard for _, heard in pairs]
    networks = {name: features for name, features in NETWORKS.items() if name not in without}

    with progress_bar("critic", len(networks) + 3, "models") as done:
        for name, features in networks.items():
            own_rates, heads = rates if features.uses_rate else None, side if name == "hidden" else None
            blocks = stack_blocks(name, turns)
            critic.networks[name] = fit_network(blocks, own_rates, corrected, split, settings, heads)
            done(1)
        critic.texts["text"] = fit_text(map(answer_terms, turns), corrected, split)
        done(1)
        if not _why_unfit([examples[row] for row in rows]):
            labels, split = corrected[rows], split_rows([groups[row] for row in rows], fold_of)
            critic.networks[READER] = fit_network(
                reader_blocks(replies), rates[rows], labels, split, settings
            )
            done(1)
            critic.texts[REPLY_TEXT] = fit_text((terms(heard.reply) for heard in replies), labels, split)
        if scripted:
            own = [
                Scripted(groups[row], bool(corrected[row]), heard.reply_hidden)
                for row, heard in pairs
                if heard.reply_hidden is not None
            ]
            critic.networks[PORTABLE] = _fit_portable(own, scripted, settings)
        done(2)
    return critic


def fit_reply_only(examples: Sequence[Example], critic: Critic, settings: CriticSettings) -> Network:
    """The critic's reader without its answer-time inputs, on the same replies and folds."""
    rows, replies = zip(*_replies(examples), strict=True)
    split = split_rows([examples[row].group for row in rows], critic.table.fold_of)
    states = np.array([heard.reply_hidden for heard in replies], np.float32)
    return fit_network([states], None, np.array([examples[row].corrected for row in rows]), split, settings)


def _replies(examples: Sequence[Example]) -> list[tuple[int, Heard]]:
    """Of both conditions. A reply that had no marker is the same in both, and counts once."""
    marked = [(row, e.marked) for row, e in enumerate(examples) if e.marked.reply_hidden is not None]
    return marked + [
        (row, e.stripped) for row, e in enumerate(examples) if e.stripped.reply != e.marked.reply
    ]


def _fit_portable(own: Sequence[Scripted], scripted: Sequence[Scripted], settings: CriticSettings) -> Network:
    """Only ever asked about logs, so it needs just the fold that holds nothing out."""
    groups, corrected, states = zip(*own, *scripted, strict=True)
    split = split_rows(groups, assign_folds(groups, 2))
    last = Split(split.trains[:, -1:], split.checks[:, -1:])
    return fit_network([np.array(states)], None, np.array(corrected), last, settings)


def discounted_returns(
    corrected: Sequence[bool], successors: Sequence[int | None], gamma: float
) -> list[float]:
    """A successor comes later in the list."""
    returns = [0.0] * len(corrected)
    for row in reversed(range(len(corrected))):
        after = successors[row]
        returns[row] = (-1.0 if corrected[row] else 1.0) + gamma * (0.0 if after is None else returns[after])
    return returns


def _why_unfit(examples: Sequence[Example]) -> str | None:
    corrected, accepted = ({e.group for e in examples if e.corrected == outcome} for outcome in (True, False))
    if not examples:
        return "no turn has a label"
    if not (corrected and accepted):
        return f"one class only: every training turn was {'corrected' if corrected else 'accepted'}"
    if len(corrected | accepted) < _MIN_GROUPS or min(len(corrected), len(accepted)) < _MIN_GROUPS_PER_CLASS:
        return f"too few groups: the critic needs {_MIN_GROUPS}, and each outcome in {_MIN_GROUPS_PER_CLASS}"
    return None

"""The trained critic, its reply readers and its baselines, with one version of each for every fold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from scipy.special import expit, logit

from oczy.agent.evidence import Answered, Heard
from oczy.critic.features import NETWORKS, RequestTable, answer_terms, terms
from oczy.critic.folds import Floats, count_folds
from oczy.critic.scorers import CORRECTION, SCOPE, VALUE, Network, TextModel

T = TypeVar("T")
READER, REPLY_TEXT, PORTABLE, REPLY_ONLY = "reader", "reply_text", "portable", "reply_only"
_ODDS_STEP = 0.04  # a hundredth of probability, at even odds
ANSWER_TIME = (*NETWORKS, "text")
LOGS_ONLY = ("position",)  # a curriculum's probes stand outside any conversation


def stack_blocks(name: str, turns: Sequence[Answered]) -> list[Floats]:
    per_turn = map(NETWORKS[name].blocks, turns)
    return [np.array(block, np.float32) for block in zip(*per_turn, strict=True)]


def reader_blocks(turns: Sequence[Heard]) -> list[Floats]:
    replies = np.array([turn.reply_hidden for turn in turns], np.float32)
    return [*stack_blocks("hidden", [turn.answered for turn in turns]), replies]


@dataclass(frozen=True)
class Critic:
    table: RequestTable
    base_rate: float
    unfit_reason: str | None = None  # with a reason there are no models, and every score is the base rate
    networks: dict[str, Network] = field(default_factory=dict)
    texts: dict[str, TextModel] = field(default_factory=dict)

    @property
    def reader_unfit_reason(self) -> str | None:
        lacking = None if READER in self.networks else "too few labelled turns have a reply"
        return self.unfit_reason or lacking

    def fold_for(self, group: str) -> int:
        """The fold that held this group out or, for a group never seen, the one fitted on all."""
        return self.table.fold_of.get(group, count_folds(self.table.fold_of) - 1)

    def without(self, group: str) -> "Fold":
        return Fold(self, self.fold_for(group))

    def held_out(self, turns: Iterable[T], group: Callable[[T], str]) -> list[tuple["Fold", list[T]]]:
        """Each turn goes to a fold that did not train on its group."""
        by_fold: dict[int, list[T]] = {}
        for turn in turns:
            by_fold.setdefault(self.fold_for(group(turn)), []).append(turn)
        return [(Fold(self, index), own) for index, own in by_fold.items()]


@dataclass(frozen=True)
class Fold:
    """One fold's models: a `Judge` that was never told which group it is asked about."""

    critic: Critic
    index: int

    def predict(self, name: str, turns: Sequence[Answered], *, fine: bool = False) -> dict[str, Floats]:
        """Answer-time predictions, by their column in the `predictions` table.

        With `fine`, the log-odds are rounded and not the probability, which keeps rare corrections in order.
        """
        if self.critic.unfit_reason:
            return {"p_corrected": np.full(len(turns), self.critic.base_rate)}
        if name == "text":
            model = self.critic.texts[name]
            logits = np.array([model.logits(self.index, answer_terms(turn)) for turn in turns])
            return self._at_base_rate(logits, model, fine)
        heads = self._heads(name, stack_blocks(name, turns), turns)
        columns = self._at_base_rate(heads[..., CORRECTION], self.critic.networks[name], fine)
        if name == "hidden":
            columns["value"] = heads[..., VALUE].mean(axis=1)
            columns["p_scope"] = expit(heads[..., SCOPE].mean(axis=1))
        return columns

    def foresee(self, turns: Sequence[Answered]) -> Floats:
        """At this fold's own base rate, so that a signal owes nothing at all to the held-out groups."""
        if self.critic.unfit_reason:
            return np.full(len(turns), self.critic.base_rate)
        heads = self._heads("hidden", stack_blocks("hidden", turns), turns)
        odds = self._odds(heads[..., CORRECTION], self.critic.networks["hidden"]).mean(axis=1)
        return np.asarray(expit(odds + logit(self.critic.table.base_rate(self.index))))

    def read(self, turns: Sequence[Heard]) -> Floats:
        if self.critic.reader_unfit_reason or not turns:
            return np.full(len(turns), self.critic.base_rate)
        heads = self._heads(READER, reader_blocks(turns), [turn.answered for turn in turns])
        odds = self._odds(heads[..., CORRECTION], self.critic.networks[READER])
        return np.asarray(expit(odds.mean(axis=1)))

    def read_logged(self, turns: Sequence[Heard]) -> Floats:
        """The curriculum's answer-time inputs are unlike a log's, so its critic has a reader without them."""
        if PORTABLE not in self.critic.networks or not turns:
            return self.read(turns)
        network, states = self.critic.networks[PORTABLE], np.array([turn.reply_hidden for turn in turns])
        slope, offset = network.calibration[0]
        logits = network.heads(0, states, np.zeros(len(turns)))[..., CORRECTION]
        return np.asarray(expit(slope * logits.mean(axis=1, dtype=np.float64) + offset))

    def p_corrected(self, answered: Answered) -> float:
        return float(self.foresee([answered])[0])

    def p_correction(self, heard: Heard) -> float:
        return float(self.read([heard])[0])

    def p_correction_from_state(self, heard: Heard) -> float:
        """From `reply_hidden` alone. Only the memory benchmark fits this reader."""
        if self.critic.reader_unfit_reason:
            return self.critic.base_rate
        network = self.critic.networks[REPLY_ONLY]
        heads = network.heads(self.index, np.array([heard.reply_hidden]), np.zeros(1))
        return float(expit(self._odds(heads[..., CORRECTION], network).mean()))

    def p_correction_from_words(self, reply: str) -> float:
        if self.critic.reader_unfit_reason:
            return self.critic.base_rate
        model = self.critic.texts[REPLY_TEXT]
        return float(expit(self._odds(model.logits(self.index, terms(reply)), model).mean()))

    def _heads(self, name: str, blocks: list[Floats], turns: Sequence[Answered]) -> Floats:
        rates: Floats = np.zeros(len(turns))
        if name == READER or NETWORKS[name].uses_rate:
            rates = self.critic.table.latest_rates(tuple(turn.request for turn in turns))[:, self.index]
        return self.critic.networks[name].heads(self.index, np.concatenate(blocks, axis=1), rates)

    def _odds(self, logits: Floats, model: Network | TextModel) -> Floats:
        """Calibrated log-odds, were corrections as common as acceptances.

        The readers stop here: an assistant that learns is corrected far less often than the rollout was.
        """
        slope, offset = model.calibration[self.index]
        return np.asarray(slope * logits.astype(np.float64) + offset)

    def _at_base_rate(self, logits: Floats, model: Network | TextModel, fine: bool) -> dict[str, Floats]:
        # Pooled, all folds get the same prior. A fold's own base rate would lean against its held-out groups;
        # a shared one cannot reorder any two turns.
        odds = self._odds(logits, model) + logit(self.critic.base_rate)
        # What is left of that lean is tiny, but it would break every tie of a weak baseline the wrong way.
        mean = odds.mean(axis=1)
        coarse = expit(mean).round(2).clip(0.001, 0.999)
        rounded = expit(_ODDS_STEP * (mean / _ODDS_STEP).round()) if fine else coarse
        return {"p_corrected": rounded, "uncertainty": expit(odds).std(axis=1)}

"""What the critic and each baseline get to see of a turn."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from oczy.agent.evidence import Answered
from oczy.core.seeding import rng
from oczy.core.words import words
from oczy.critic.folds import Floats, count_folds

_VAGUE_WORDS = """
any anything it kind maybe might one perhaps probably some somehow something somewhere sort stuff that them
these thing things this those usual whatever
"""
_VAGUE = frozenset(_VAGUE_WORDS.split())
_SIMILAR = 0.25  # token Jaccard
_MAX_LENGTH_RATIO = 3.0
_CONTROL_WIDTH = 64
_BLOCK = 64  # requests compared with the table at once
_COMMON_WORDS = 64  # so many requests share one of these that a sparse product would be a slow dense one
_TERM = re.compile(r"\w+(?:'\w+)*|[^\w\s]")


def _string(turn: Answered) -> list[float]:
    """Two of the four string features. The bias is the network's own, and the fourth depends on the fold."""
    asked, said = words(turn.request), words(turn.answer)
    vague = sum(word in _VAGUE for word in asked + said) / max(len(asked + said), 1)
    return [vague, min(len(said) / max(len(asked), 1), _MAX_LENGTH_RATIO)]


def _logprob(turn: Answered) -> list[float]:
    values = turn.logprobs or (0.0,)
    return [sum(values) / len(values), min(values), sum(values)]


def _position(turn: Answered) -> list[Sequence[float] | Floats]:
    """What a hidden state also holds, and that says nothing of whether the answer is good."""
    texts = (turn.request, turn.answer)
    lengths = [math.log1p(size) for text in texts for size in (len(text), len(text.split()))]
    return [[*(float(turn.position == first) for first in range(3)), math.log1p(turn.position)], lengths]


def _control(turn: Answered) -> list[float]:
    noise = rng("control", turn.request)
    return [noise.gauss() for _ in range(_CONTROL_WIDTH)]


class Features(NamedTuple):
    blocks: Callable[[Answered], list[Sequence[float] | Floats]]  # each block gets the same total variance
    uses_rate: bool = False  # also the correction rate among similar requests


NETWORKS = {
    "hidden": Features(lambda turn: [_string(turn), turn.hidden], uses_rate=True),
    "string": Features(lambda turn: [_string(turn)], uses_rate=True),
    "logprob": Features(lambda turn: [_logprob(turn)]),
    "context": Features(lambda turn: [[float(turn.note is not None), turn.note_match]]),
    "position": Features(_position),
    "control": Features(lambda turn: [_control(turn)]),
}


def terms(text: str, field: str = "") -> list[str]:
    """Words, punctuation and their neighbouring pairs, for TF-IDF."""
    tokens = _TERM.findall(text.casefold())
    return [field + term for term in tokens + [f"{a} {b}" for a, b in pairwise(["^", *tokens])]]


def answer_terms(turn: Answered) -> list[str]:
    return terms(turn.request, "q:") + terms(turn.note or "", "n:") + terms(turn.answer, "a:")


@dataclass(frozen=True)
class RequestTable:
    """The training turns' requests and outcomes, frozen."""

    requests: list[str]
    groups: list[str]
    corrected: list[bool]
    fold_of: dict[str, int]

    def rates(self, requests: Sequence[str], own_groups: Sequence[str] | None = None) -> Floats:
        """[requests, folds]: the share corrected among a fold's similar requests, own group aside.

        One imagined turn, half corrected, stands in where none is similar. The fold's own base rate would
        lean against its held-out groups.
        """
        rates = []
        common, rare, sizes = self._known
        for start in range(0, len(requests), _BLOCK):
            bags = [set(words(request)) for request in requests[start : start + _BLOCK]]
            asked = self._matrix(bags) * np.float32(1 + 1 / _SIMILAR)
            # shared / (ours + theirs - shared) >= _SIMILAR, rearranged. A bag without words is like no other.
            excess = asked[:, :_COMMON_WORDS].toarray() @ common
            more = (asked[:, _COMMON_WORDS:] @ rare).tocoo()
            excess[more.row, more.col] += more.data
            excess -= sizes
            ours = np.array([len(bag) or np.inf for bag in bags], np.float32)[:, None]
            similar = np.greater_equal(excess, ours, out=excess)
            for row, group in enumerate(own_groups[start : start + _BLOCK] if own_groups else ()):
                similar[row, self._rows_of.get(group, [])] = 0
            turns, corrected = (similar @ counts for counts in self._counts)
            rates.append((corrected + 0.5) / (turns + 1))
        return np.concatenate(rates)

    @cached_property
    def latest_rates(self) -> Callable[[tuple[str, ...]], Floats]:
        """`rates`, remembering its last answer: several networks ask about the same turns in a row."""
        return lru_cache(maxsize=1)(self.rates)

    def base_rate(self, fold: int) -> float:
        turns, corrected = (counts[:, fold].sum() for counts in self._counts)
        return float((corrected + 0.5) / (turns + 1))

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        """Commonest first."""
        counts = Counter(chain.from_iterable(map(words, self.requests)))
        return {word: index for index, (word, _) in enumerate(counts.most_common())}

    @cached_property
    def _known(self) -> tuple[Floats, csr_array, Floats]:
        """[words, requests], dense for the common words and sparse for the rest, and each request's size."""
        known = self._matrix([set(words(request)) for request in self.requests]).T.tocsr()
        return known[:_COMMON_WORDS].toarray(), known[_COMMON_WORDS:], known.sum(axis=0)

    @cached_property
    def _rows_of(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, group in enumerate(self.groups):
            rows.setdefault(group, []).append(row)
        return rows

    @cached_property
    def _counts(self) -> tuple[Floats, Floats]:
        held_out_by = np.array([self.fold_of[group] for group in self.groups])
        inside = (held_out_by[:, None] != np.arange(count_folds(self.fold_of))).astype(np.float32)
        return inside, inside * np.array(self.corrected)[:, None]

    def _matrix(self, bags: Sequence[set[str]]) -> csr_array:
        rows = [[self._vocabulary[word] for word in bag if word in self._vocabulary] for bag in bags]
        columns = np.array([column for row in rows for column in row], np.int64)
        starts = np.cumsum([0, *map(len, rows)])
        return csr_array(
            (np.ones(len(columns), np.float32), columns, starts), (len(rows), len(self._vocabulary))
        )

"""The judge's labels against those by people, on the turns that have both."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scipy.stats import binomtest

from oczy.core.display import counted
from oczy.core.turns import Outcome


class Agreement(NamedTuple):
    n: int
    share: float
    ci_low: float  # Wilson's, at 95%
    ci_high: float
    majority_share: float  # of a judge that always gives the people's commoner label
    kappa: float | None  # Cohen's; None if both gave one and the same label throughout
    both_corrected: int
    only_people_corrected: int
    only_judge_corrected: int

    def lines(self) -> Iterator[str]:
        kappa = "undefined" if self.kappa is None else f"{self.kappa:.2f}"
        yield (
            f"Agreement with people, on {counted(self.n, 'turn')}: {self.share:.2f} "
            f"[{self.ci_low:.2f}, {self.ci_high:.2f}]; always giving their commoner label has "
            f"{self.majority_share:.2f}. Cohen's kappa: {kappa}."
        )
        yield (
            f"Corrected by both: {self.both_corrected:,}; only by people: {self.only_people_corrected:,}; "
            f"only by the model: {self.only_judge_corrected:,}."
        )
        if self.ci_low <= self.majority_share:
            yield "That is not clearly better than a constant label, so do not rely on the model's."


def agreement(labels: Iterable[tuple[Outcome, Outcome]]) -> Agreement | None:
    """Of pairs of a person's label and the judge's."""
    counts = Counter((theirs == "corrected", its == "corrected") for theirs, its in labels)
    if not (n := counts.total()):
        return None
    both, missed, added = counts[True, True], counts[True, False], counts[False, True]
    share, by_people, by_judge = 1 - (missed + added) / n, (both + missed) / n, (both + added) / n
    by_chance = by_people * by_judge + (1 - by_people) * (1 - by_judge)
    kappa = (share - by_chance) / (1 - by_chance) if by_chance < 1 else None
    low, high = map(float, binomtest(n - missed - added, n).proportion_ci(method="wilson"))
    return Agreement(n, share, low, high, max(by_people, 1 - by_people), kappa, both, missed, added)

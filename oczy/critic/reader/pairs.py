"""Judges whether the answer to a correction would do as an answer to the request before it."""

from collections.abc import Sequence
from pathlib import Path

from oczy.core.progress import progress_bar
from oczy.core.resources import bundled
from oczy.critic.reader import PAIRS
from oczy.critic.reader.network import Network
from oczy.critic.reader.packing import Case

_SUSPECT = 0.2  # a bad pair that is kept costs more than a good one that is lost


def find_faults(cases: Sequence[Case], path: Path | None = None) -> list[list[str]]:
    """Of each next answer, likeliest first. A context is the request, the answer and the correction."""
    network = Network.load(path or bundled("data") / PAIRS)
    with progress_bar("pairs", len(cases), "pairs") as done:
        chances = network.logits(network.packed(cases), done).sigmoid().tolist()
    ranked = (sorted(zip(row, network.labels, strict=True), reverse=True) for row in chances)
    return [[fault for chance, fault in row if chance >= _SUSPECT] for row in ranked]

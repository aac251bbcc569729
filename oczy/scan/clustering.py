"""Average-linkage clustering by cosine, a batch at a time, so that its cost grows in step with the points.

Of unit vectors, the mean cosine between two clusters is the dot product of their means. So a cluster is
carried from batch to batch as its mean and its members.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BATCH = 1000
_MOST_OPEN = 1500  # beyond so many clusters, the smallest and then the oldest take no more members


class _Cluster(NamedTuple):
    mean: NDArray[np.float32]
    members: list[int]


def cluster(vectors: NDArray[np.float32], least: float) -> list[list[int]]:
    """The rows of each cluster, largest first. Two clusters join if their mean cosine is at least `least`."""
    closed: list[_Cluster] = []
    growing: list[_Cluster] = []
    for start in range(0, len(vectors), _BATCH):
        alike: dict[bytes, _Cluster] = {}
        for row, vector in enumerate(vectors[start : start + _BATCH], start):
            alike.setdefault(vector.tobytes(), _Cluster(vector, [])).members.append(row)
        growing = _merged([*alike.values(), *growing], least)
        growing.sort(key=lambda each: (-len(each.members), -each.members[-1]))
        closed += growing[_MOST_OPEN:]
        del growing[_MOST_OPEN:]
    return sorted((sorted(each.members) for each in closed + growing), key=lambda rows: (-len(rows), rows[0]))


def _merged(clusters: list[_Cluster], least: float) -> list[_Cluster]:
    """Joins, round by round, those that are each other's nearest. That gives the exact hierarchy."""
    finished: list[_Cluster] = []
    while len(clusters) > 1:
        means = np.array([each.mean for each in clusters])
        cosines = means @ means.T
        cosines = np.maximum(cosines, cosines.T)  # rounding must not hide a pair from one of its sides
        np.fill_diagonal(cosines, -np.inf)
        nearest, rest = cosines.argmax(axis=1), []
        for at, other in enumerate(nearest):
            if cosines[at, other] < least:
                finished.append(clusters[at])
            elif nearest[other] != at:
                rest.append(clusters[at])
            elif at < other:
                rest.append(_joined(clusters[at], clusters[other]))
        clusters = rest
    return finished + clusters


def _joined(*pair: _Cluster) -> _Cluster:
    small, large = sorted(pair, key=lambda each: len(each.members))
    share = len(small.members) / (len(small.members) + len(large.members))
    large.members.extend(small.members)
    return _Cluster(large.mean + share * (small.mean - large.mean), large.members)

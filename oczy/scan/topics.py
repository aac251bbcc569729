"""Groups corrections into topics, and those of a topic into mistakes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oczy.core.settings import ScanSettings
from oczy.core.turns import Exchange
from oczy.model.calls import Vector
from oczy.scan.clustering import cluster
from oczy.scan.naming import Namer


class Correction(NamedTuple):
    conversation: str
    position: int
    exchange: Exchange
    subject: Vector


class Placed(NamedTuple):
    episode: int  # corrections in a row, of one mistake in one conversation, share it
    topic_id: int  # from 1, largest first
    topic: str
    mistake_id: int
    mistake: str
    typicality: float  # the mean cosine to its topic's corrections


def place(corrections: Sequence[Correction], settings: ScanSettings) -> list[Placed]:
    """They come by conversation, then position."""
    vectors = np.array(list(_subjects(corrections)), np.float32)
    namer = Namer([each.exchange[::-1] for each in corrections])
    placed: dict[int, Placed] = {}
    mistake_id = episode = 0
    for topic_id, rows in enumerate(cluster(vectors, settings.topic_similarity), 1):
        topic, mean = namer.name(rows), vectors[rows].mean(axis=0)
        for members in cluster(vectors[rows], settings.mistake_similarity):
            own = [rows[at] for at in members]
            mistake_id, mistake = mistake_id + 1, namer.name(own)
            for before, row in zip([None, *own], own, strict=False):
                episode += before is None or not _follows(corrections[before], corrections[row])
                typicality = round(float(vectors[row] @ mean), 4)
                placed[row] = Placed(episode, topic_id, topic, mistake_id, mistake, typicality)
    return [placed[row] for row in range(len(corrections))]


def _follows(first: Correction, second: Correction) -> bool:
    return (first.conversation, first.position + 1) == (second.conversation, second.position)


def _subjects(corrections: Sequence[Correction]) -> Iterator[Vector]:
    """A correction straight after another, such as "still wrong", is also about what that one was."""
    vector = np.zeros(0, np.float32)
    for before, each in zip([None, *corrections], corrections, strict=False):
        vector = vector + each.subject if before and _follows(before, each) else each.subject
        vector = vector / np.linalg.norm(vector)
        yield vector

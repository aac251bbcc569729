import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage

from oczy.core.settings import ScanSettings
from oczy.core.turns import Exchange
from oczy.scan import clustering
from oczy.scan.clustering import cluster
from oczy.scan.naming import Namer
from oczy.scan.topics import Correction, place


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


@given(st.integers(0, 1000), st.integers(2, 60), st.floats(0.1, 0.9))
def test_within_a_batch_it_is_scipys_average_linkage(seed, size, least):
    noise = np.random.default_rng(seed)
    vectors = unit(noise.normal(size=(size, 5)))[noise.integers(size, size=size)]
    labels = fcluster(linkage(vectors, "average", "cosine").clip(0), 1 - least, "distance")
    assert sorted(cluster(vectors, least)) == sorted(np.where(labels == it)[0].tolist() for it in set(labels))


def test_across_batches_large_clusters_stay_whole_and_no_point_is_lost(monkeypatch):
    monkeypatch.setattr(clustering, "_BATCH", 40)
    monkeypatch.setattr(clustering, "_MOST_OPEN", 10)
    noise = np.random.default_rng(0)
    centre_of = np.where(noise.random(600) < 0.7, noise.integers(4, size=600), np.arange(4, 604))
    found = cluster(unit(noise.normal(size=(604, 200))[centre_of] + 0.3 * noise.normal(size=(600, 200))), 0.5)
    assert sorted(found) == sorted(np.where(centre_of == it)[0].tolist() for it in set(centre_of))
    assert list(map(len, found)) == sorted(map(len, found), reverse=True)


def test_a_name_has_the_words_that_set_a_group_apart():
    namer = Namer(
        [
            ("we use pnpm here", "npm install zod", "Acme: add zod"),
            ("Acme: add vite", "npm install vite", "No, that's wrong: pnpm"),
            ("Acme: refunds?", "14 days", "No, that's wrong: refunds take 30 days"),
            ("?", "", "!!"),
        ]
    )
    assert namer.name([0, 1]) == "pnpm, npm, install"
    assert namer.name([2]) == "refunds, days, take"
    assert namer.name([3]) == "? !!"


def test_a_complaint_that_follows_a_correction_is_the_same_episode_of_the_same_mistake():
    first, vague, other = np.eye(3, dtype=np.float32)
    said = Exchange("a", "b", "c")
    given = [("x", 0, first), ("x", 1, vague), ("x", 5, first), ("y", 0, other), ("z", 0, vague)]
    placed = place([Correction(name, at, said, subject) for name, at, subject in given], ScanSettings())
    assert [(it.topic_id, it.mistake_id, it.episode) for it in placed[:3]] == [
        (1, 1, 1),
        (1, 1, 1),
        (1, 1, 2),
    ]
    assert placed[3].topic_id != 1
    assert place([], ScanSettings()) == []

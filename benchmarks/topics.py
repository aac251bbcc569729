"""How well a scan groups the corrections of data/topics: `python benchmarks/topics.py [dev|test]`.

Precision is the share of the pairs put together that belong together, and recall the reverse. The baseline is
the same clustering on TF-IDF, at whichever threshold suits this very file best.
"""

import json
import sys
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score, pair_confusion_matrix

from oczy.core.resources import bundled
from oczy.core.settings import ScanSettings
from oczy.core.turns import Exchange
from oczy.core.words import content_words
from oczy.critic.reader.replies import Reader
from oczy.scan.clustering import cluster
from oczy.scan.topics import Correction, place


def agreement(given: Sequence[str], found: Sequence[int]) -> dict[str, float]:
    (_, extra), (missed, right) = pair_confusion_matrix(given, found)
    shares = {"precision": right / max(right + extra, 1), "recall": right / (right + missed)}
    return {name: round(it, 2) for name, it in ({"ari": adjusted_rand_score(given, found)} | shares).items()}


def main(part: str) -> None:
    with (bundled("data") / "topics" / f"{part}.jsonl").open(encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    exchanges = [Exchange(*(each[name] for name in Exchange._fields)) for each in records]
    read = zip(exchanges, Reader().read(exchanges), strict=True)
    placed = place(
        [Correction(str(at), 0, it, own.subject) for at, (it, own) in enumerate(read)], ScanSettings()
    )
    words = TfidfVectorizer(analyzer=content_words, dtype=np.float32).fit_transform(map(" ".join, exchanges))
    groupings = [
        {row: number for number, rows in enumerate(cluster(words.toarray(), least)) for row in rows}
        for least in np.linspace(0.01, 0.3, 30)
    ]
    for level in ("topic", "mistake"):
        given = [each[level] for each in records]
        baselines = (agreement(given, [own[row] for row in sorted(own)]) for own in groupings)
        ours = agreement(given, [getattr(each, f"{level}_id") for each in placed])
        best = max(baselines, key=lambda it: it["ari"])
        print(json.dumps({"level": level, "n": len(records), "scan": ours, "tfidf": best}))


if __name__ == "__main__":
    main("dev" if sys.argv[1:] == ["dev"] else "test")

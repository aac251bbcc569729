"""The bundled reader beside its baselines: `python benchmarks/reader.py crd.jsonl sgd.jsonl`.

Each file of labelled logs is split in two by conversation. Choose on `--half dev`, and publish `test`.
The baselines train on data/replies/train, as the reader did.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from labelled_replies import Labelled, bundled_part, half_of, thinned
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oczy.agent.evidence import reading_prompt
from oczy.core.markers import has_marker
from oczy.core.settings import Settings
from oczy.core.turns import Exchange
from oczy.critic.features import terms
from oczy.critic.reader.replies import Reader
from oczy.model.backends import Backends

Judge = Callable[[list[Exchange]], Sequence[float]]
RESAMPLES, PROBE_CONVERSATIONS, PROBE_WORDS = 1000, 400, 48


def linear(first_step: Any, features: Callable[[list[Exchange]], Any], train: list[Labelled]) -> Judge:
    """Logistic regression, with its penalty chosen by cross-validation."""
    regression = LogisticRegressionCV(
        Cs=np.logspace(-4, 2, 7),
        cv=3,
        scoring="roc_auc",
        l1_ratios=[0],
        max_iter=500,
        use_legacy_attributes=False,
    )
    model = make_pipeline(first_step, regression)
    model.fit(features([it.exchange for it in train]), [it.corrected for it in train])
    return lambda exchanges: model.predict_proba(features(exchanges))[:, 1].tolist()


def hidden_states(exchanges: list[Exchange]) -> NDArray[np.float32]:
    """The default chat model's mean state over the reply, at the layer that a run's critic reads."""

    def ends(text: str) -> str:
        words = text.split(" ")
        half = PROBE_WORDS // 2
        return text if len(words) <= PROBE_WORDS else " ".join([*words[:half], "...", *words[-half:]])

    settings = Settings()
    prompts = [reading_prompt(Exchange(*map(ends, each))) for each in exchanges]
    with Backends(settings).open(None) as model:
        return np.array(model.reader.encode(prompts, settings.model.reply_layers))


def figures(replies: list[Labelled], judge: Judge) -> dict[str, Any]:
    started = time.monotonic()
    scores = np.array(judge([it.exchange for it in replies]))
    seconds = time.monotonic() - started
    labels = np.array([it.corrected for it in replies])
    _, groups = np.unique([it.group for it in replies], return_inverse=True)
    size = groups.max() + 1
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)[:, groups]
    aucs = [
        roc_auc_score(labels, scores, sample_weight=it)
        for it in draws
        if it[labels].any() and it[~labels].any()
    ]
    return {
        "auc": round(roc_auc_score(labels, scores), 3),
        "interval": np.quantile(aucs, [0.025, 0.975]).round(3).tolist(),
        "recall": round((scores[labels] >= 0.5).mean(), 3),
        "false_alarms": round((scores[~labels] >= 0.5).mean(), 3),
        "replies_a_second": round(len(replies) / seconds, 1),
    }


def kind_figures(replies: list[Labelled], reader: Reader) -> dict[str, Any]:
    read = [each.kind for each in reader.read([it.exchange for it in replies])]
    given, found = Counter(it.kind for it in replies), Counter(read)
    right = Counter(kind for kind, it in zip(read, replies, strict=True) if kind == it.kind)
    return {"kind_accuracy": round(right.total() / len(replies), 3)} | {
        kind: {
            "n": given[kind],
            "recall": round(right[kind] / given[kind], 2),
            "precision": round(right[kind] / n, 2),
        }
        for kind, n in found.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="*")
    parser.add_argument("--half", choices=["dev", "test"], default="test")
    parser.add_argument("--most", type=int, help="of each outcome, in each set")
    parser.add_argument(
        "--judges", nargs="+", default=["reader", "tfidf", "keywords"], help="or hidden_states"
    )
    given = parser.parse_args()
    sets = {"bundled": bundled_part(given.half)} | {
        path.stem: half_of(path, given.half) for path in given.logs
    }
    train, markers = bundled_part("train"), Settings().markers
    few = {it.group for it in thinned(train, PROBE_CONVERSATIONS // 2)}

    def bundled_reader() -> Judge:
        reader = Reader()
        print(json.dumps({"set": "bundled", "judge": "reader"} | kind_figures(sets["bundled"], reader)))
        return lambda exchanges: [each.p_correction for each in reader.read(exchanges)]

    makers: dict[str, Callable[[], Judge]] = {
        "reader": bundled_reader,
        "tfidf": lambda: linear(
            TfidfVectorizer(analyzer=terms, sublinear_tf=True),
            lambda given: [it.reply for it in given],
            train,
        ),
        "keywords": lambda: lambda exchanges: [float(has_marker(it.reply, markers)) for it in exchanges],
        "hidden_states": lambda: linear(
            StandardScaler(), hidden_states, [it for it in train if it.group in few]
        ),
    }
    for name in given.judges:
        judge = makers[name]()
        for title, whole in sets.items():
            replies = thinned(whole, given.most)
            counts = {"n": len(replies), "corrections": sum(it.corrected for it in replies)}
            print(json.dumps({"set": title, "judge": name} | counts | figures(replies, judge)), flush=True)


if __name__ == "__main__":
    main()

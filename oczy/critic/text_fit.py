"""Trains the TF-IDF logistic regressions of every fold, with scikit-learn."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from oczy.critic.calibration import calibrate
from oczy.critic.folds import MEMBERS, Flags, Floats, Split, balanced
from oczy.critic.scorers import TextModel

_MOST_TERMS = 200_000  # the commonest; each has a weight in every member of every fold
_INVERSE_PENALTIES = (1.0, 30.0)  # each fold takes the one that does best on its members' left-out groups


def fit_text(documents: Iterable[list[str]], labels: Flags, split: Split) -> TextModel:
    counter = CountVectorizer(analyzer=list, dtype=np.float64, max_features=_MOST_TERMS)
    counts = counter.fit_transform(documents)
    folds = []
    for fold in range(split.trains.shape[1]):
        own = Split(split.trains[:, [fold]], split.checks[:, [fold]])
        inside = own.inside[:, 0]
        seen = np.asarray((counts[inside] > 0).sum(axis=0)).ravel()
        idf = (np.log((1 + inside.sum()) / (1 + seen)) + 1) * (seen > 0)
        tfidf = normalize(counts.multiply(idf).tocsr())
        _, *best = min((_fit_fold(tfidf, labels, own, c) for c in _INVERSE_PENALTIES), key=lambda fit: fit[0])
        folds.append((idf, *best))
    idfs, weights, bias, calibration = (np.array(part, np.float32) for part in zip(*folds, strict=True))
    return TextModel(counter.get_feature_names_out().tolist(), idfs, weights, bias, calibration)


def _fit_fold(tfidf: csr_matrix, labels: Flags, own: Split, c: float) -> tuple[float, Floats, Floats, Floats]:
    """Returns the loss on left-out groups, then the members' weights, their bias, and the calibration."""
    weights, bias = np.zeros((tfidf.shape[1], MEMBERS)), np.zeros(MEMBERS)
    for member, rows in enumerate(own.trains[:, 0].T):
        if labels[rows].any() and not labels[rows].all():
            model = LogisticRegression(C=c, class_weight="balanced", solver="liblinear", random_state=0)
            model.fit(tfidf[rows], labels[rows])
            weights[:, member], bias[member] = model.coef_[0], model.intercept_[0]
    logits = (tfidf @ weights + bias)[:, None]
    (line,) = calibrate(logits, labels, own)
    odds = line[0] * logits + line[1]
    losses = np.logaddexp(0, np.where(labels[:, None, None], -odds, odds)) * own.checks
    return float(balanced(own.inside[:, 0], labels) @ losses.sum(axis=(1, 2))), weights, bias, line

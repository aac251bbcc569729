"""Reads a user's message beside the request and the answer before it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oczy.core.replies import REPLY_KINDS, ReplyKind
from oczy.core.resources import bundled
from oczy.core.turns import Exchange
from oczy.critic.reader import REPLIES
from oczy.critic.reader.network import Network, texts_of
from oczy.critic.reader.packing import Case
from oczy.model.calls import Vector
from oczy.model.encoders import embed


class Reading(NamedTuple):
    p_correction: float
    p_kinds: dict[ReplyKind, float]
    cut: bool  # the middle of a message was left out
    subject: Vector  # what the turn is about, as a unit vector

    @property
    def kind(self) -> ReplyKind:
        return max(self.p_kinds, key=self.p_kinds.__getitem__)


class Reader:
    """Labels read "kind outcome", since an instruction or a retraction can have either outcome."""

    def __init__(self, path: Path | None = None) -> None:
        self._network = Network.load(path or bundled("data") / REPLIES)
        kinds, outcomes = zip(*map(str.split, self._network.labels), strict=True)
        self._of_kind = np.equal.outer(kinds, REPLY_KINDS)
        self._corrected = np.equal(outcomes, "corrected")

    def read(self, exchanges: Sequence[Exchange], done: Callable[[int], object] = int) -> list[Reading]:
        cases = [Case((each.request, each.answer), (each.reply,)) for each in exchanges]
        vectors = embed(texts_of(cases))
        rows = self._network.packed(cases, vectors)
        chances = self._network.logits(rows, done).double().softmax(-1).numpy()
        corrected, kinds = (chances @ self._corrected).clip(0, 1), chances @ self._of_kind
        telling = 1 - kinds[:, [REPLY_KINDS.index("complaint")]]  # a complaint says little of the subject
        subjects = vectors[::2] + embed([each.answer for each in exchanges]) + telling * vectors[1::2]
        subjects /= np.linalg.norm(subjects, axis=1, keepdims=True)
        return [
            Reading(float(p), dict(zip(REPLY_KINDS, own.tolist(), strict=True)), row.cut, subject)
            for p, own, row, subject in zip(corrected, kinds, rows, subjects, strict=True)
        ]

"""The model's own states over a text, as keys for memory."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from oczy.core.memo import Memo
from oczy.model.calls import Layers, Message, Prompt, Vector
from oczy.model.seams import StateReader

_MOST_TOKENS = 96
_MOST_KEPT = 8192
# All states share a large common part. These texts measure it, so a key does not depend on what memory holds.
_BACKGROUND = """
Where did you leave the keys? Put the kettle on, please. The meeting moved to Thursday.
How much is a return ticket? Send me the figures by noon. That film was far too long.
Is the shop open on Sundays? We need two more chairs. Explain how a magnet works.
Nobody answered the phone. Can you fix this function? The river floods each spring.
Write a note to the landlord. Which road is quicker? My knee hurts when I run.
Thanks, that helps a lot. Turn the music down a bit. Prices rose again last year.
Who wrote this report? The printer has jammed twice. Book a table for six people.
It should rain before dark. What does this error mean? She teaches maths at a college.
Wash the cups and dry them. No, I wanted the other one. Why is the sky blue?
Our train leaves at seven. Add the totals in column three. They painted the fence green.
Has the parcel arrived yet? That is called an estimate.
"""


def unit(vectors: Vector) -> Vector:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


class Embedder:
    def __init__(self, model: StateReader, layers: Layers) -> None:
        self._model, self.layers = model, tuple(layers)
        self._states = Memo(self._standardised, _MOST_KEPT)

    def states(self, texts: Sequence[str]) -> Vector:
        """[texts, layers * width]: the mean over each text, standardised."""
        return np.array(self._states(texts))

    def keys(self, texts: Sequence[str]) -> Vector:
        """The states at unit length."""
        return unit(self.states(texts))

    @cached_property
    def spread(self) -> Vector:
        """[layers * width]: what the states were divided by."""
        return np.asarray(np.maximum(self._background.std(axis=0), 1e-6))

    @cached_property
    def _background(self) -> Vector:
        return self._read(re.split(r"(?<=[.?])\s", _BACKGROUND.strip()))

    def _standardised(self, texts: Sequence[str]) -> Vector:
        return np.asarray((self._read(texts) - self._background.mean(axis=0)) / self.spread)

    def _read(self, texts: Sequence[str]) -> Vector:
        prompts = [Prompt((), (Message("user", self._model.clip(text, _MOST_TOKENS)),)) for text in texts]
        return np.array(self._model.encode(prompts, self.layers, pooling="mean"), np.float32)

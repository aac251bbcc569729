"""Steering in place of text: what was learned becomes control vectors that the model adds to its layers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from oczy.agent.embedding import Embedder
from oczy.agent.memory.notes import Recall
from oczy.agent.prompts import chat_prompt
from oczy.core.settings import CortexSettings
from oczy.model.calls import Decoding, Message, Steering, Vector
from oczy.model.seams import Model

_SLOW_STEP = 0.05


class Cortex(ABC):
    """By default it has no state of its own: the memory keeps the notes, and steering follows from those."""

    replaces_note: bool  # what is recalled reaches the model as steering alone

    @abstractmethod
    def steering(self, preamble: Sequence[Message], recalled: Sequence[Recall]) -> Steering | None: ...

    def observe(self, reply: str, plasticity: float) -> None:
        return

    def consolidate(self, gain: float) -> None:
        return


class WarmState(Cortex):
    """One small state for everything learned: `warm` follows the replies, and `cold` follows it slowly."""

    replaces_note = False

    def __init__(self, settings: CortexSettings, embedder: Embedder) -> None:
        self._settings, self._embedder = settings, embedder
        self.warm: Vector = np.zeros(settings.size, np.float32)
        self.cold: Vector = np.zeros(settings.size, np.float32)

    def observe(self, reply: str, plasticity: float) -> None:
        (state,) = self._embedder.states([reply])
        self.warm = (1 - plasticity) * self.warm + plasticity * np.tanh(self.projection @ state)

    def consolidate(self, gain: float) -> None:
        """As `gain` slow steps."""
        self.cold = self.cold + (1 - (1 - _SLOW_STEP) ** gain) * (self.warm - self.cold)

    def steering(self, preamble: Sequence[Message], recalled: Sequence[Recall]) -> Steering | None:
        """Goes back through the same projection, so that the vectors point at what the replies said."""
        state, projection = self.warm + self.cold, self.projection
        spread_out = np.sqrt(projection.shape[1] / len(state), dtype=np.float32) * (state @ projection)
        return _steering(self._settings, spread_out * self._embedder.spread)

    @cached_property
    def projection(self) -> Vector:
        """P: [size, layers * width], fixed and random, with rows of about unit length."""
        shape = (self._settings.size, len(self._embedder.spread))
        # The legacy generator's stream is frozen, so a saved state means the same under a later NumPy.
        return np.asarray(np.random.RandomState(0).standard_normal(shape) / np.sqrt(shape[1]), np.float32)


class Contrast(Cortex):
    """For the best note: the state that answers its request with the note, minus the state without it."""

    replaces_note = True

    def __init__(self, settings: CortexSettings, model: Model) -> None:
        self._settings, self._model = settings, model

    def steering(self, preamble: Sequence[Message], recalled: Sequence[Recall]) -> Steering | None:
        if not recalled:
            return None
        best = max(recalled, key=lambda each: (not each.standing, each.match))
        messages = [*preamble, Message("user", best.request or best.text)]
        prompts = [chat_prompt(messages, notes, len(preamble)) for notes in ([best], [])]
        taught, plain = self._model.answer(prompts, decoding=Decoding(layers=self._settings.layers))
        return _steering(self._settings, taught.hidden - plain.hidden)


def _steering(settings: CortexSettings, vectors: Vector) -> Steering | None:
    """What is added at one layer carries on to the next, so the layers share the strength."""
    return Steering.of(settings.layers, vectors * (settings.strength / len(settings.layers)))

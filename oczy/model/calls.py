"""What goes into the model and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Pooling = Literal["mean", "last"]
Layers = Sequence[int | float]  # block numbers, or fractions of the depth


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


class Steering(NamedTuple):
    """Control vectors, each added to the input of one block at every position after the preamble."""

    layers: tuple[int | float, ...]
    values: bytes  # [layers, width], as little-endian float32

    @classmethod
    def of(cls, layers: Layers, vectors: Vector) -> "Steering | None":
        """Zeros are no steering at all, so they share its batches and its cached calls."""
        return cls(tuple(layers), vectors.astype("<f4").tobytes()) if vectors.any() else None


class Prompt(NamedTuple):
    preamble: tuple[Message, ...]  # the opening that many prompts share; its state is computed once
    messages: tuple[Message, ...]
    avoid: tuple[str, ...] = ()  # words that the answer is steered away from, by `model.echo_penalty`
    opening: str = ""  # words put into the model's mouth; the answer is what it writes after them
    favour: tuple[str, ...] = ()  # words that the answer is drawn to, by `model.note_bonus`, once each
    steering: Steering | None = None


class Decoding(NamedTuple):
    """Where a call departs from the model's settings."""

    max_tokens: int | None = None
    one_line: bool = True
    layers: tuple[int | float, ...] | None = None


@dataclass(frozen=True)
class Completion:
    text: str
    logprobs: tuple[float, ...]  # one for each token written, the one that stopped the answer included
    cut: bool  # the answer ran into the token limit
    hidden: Vector  # [layers * width]; empty from a writer that gives no states

"""From logits to text, for answers that are streamed: sampling, and stop strings."""

import codecs
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from oczy.model.calls import Vector
from oczy.model.seams import Sampling

Scores = NDArray[np.float64]
_OUTSIDE = 1e9  # the nucleus: such a token is written only if a grammar allows none within


class Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._chance = np.random.default_rng(None if sampling.seed is None else sampling.seed % (1 << 64))
        self._written: Counter[int] = Counter()

    def choose(self, logits: Vector, best: Callable[[Scores], int] = lambda it: int(it.argmax())) -> int:
        """`best` gives the allowed token with the highest score, which is a draw among those allowed."""
        temperature, top_p, presence, frequency, _ = self._sampling
        scores = logits.astype(np.float64)
        scores[list(self._written)] -= presence + frequency * np.array(list(self._written.values()))
        if temperature > 1e-6:
            scores = (scores - scores.max()) / temperature
            if top_p < 1:
                order = np.argsort(-scores)
                shares = np.exp(scores[order]).cumsum()
                scores[order[1:][shares[:-1] >= top_p * shares[-1]]] -= _OUTSIDE
            # Gumbel noise gives each token its own draw, so a seed outlasts most of a batch's rounding.
            scores += self._chance.gumbel(size=len(scores))
        token = best(scores)
        self._written[token] += 1
        return token


class StopFilter:
    """Lets out only whole characters, and nothing that may yet turn out to begin a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.stopped = False

    def add(self, piece: bytes, *, last: bool = False) -> str:
        if self.stopped:
            return ""
        text = self._held + self._decoder.decode(piece, last)
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped = True
            return text[: min(found)]
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        cut = len(text) if last else next(starts, len(text))
        self._held = text[cut:]
        return text[:cut]

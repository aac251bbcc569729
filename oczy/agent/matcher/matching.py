"""The sentence encoder and the matcher, as a memory calls them. Each is loaded when it is first needed."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from oczy.agent.matcher import WEIGHTS, Pair
from oczy.core.memo import Memo
from oczy.core.resources import bundled
from oczy.model.calls import Vector

if TYPE_CHECKING:
    from oczy.agent.matcher.network import Network

LIKELY, SURE = 0.5, 0.9


class Matcher:
    def __init__(self) -> None:
        self.chances = Memo(_chances, 1 << 16)
        self.vectors = Memo(_vectors, 1 << 14)


@cache
def _network() -> "Network":
    from oczy.agent.matcher.network import Network

    return Network.load(bundled("data") / WEIGHTS)


def _chances(pairs: Sequence[Pair]) -> list[float]:
    return [round(chance, 3) for chance in _network().chances(pairs)]


def _vectors(texts: Sequence[str]) -> list[Vector]:
    """Rounded as they are stored, so that a memory recalls the same after it is opened again."""
    from oczy.model.encoders import embed

    return list(embed(texts).astype(np.float16).astype(np.float32))

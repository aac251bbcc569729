"""A turn, as every layer speaks of it."""

from typing import Literal, NamedTuple

Outcome = Literal["accepted", "corrected"]


class Exchange(NamedTuple):
    request: str
    answer: str
    reply: str

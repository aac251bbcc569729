"""What a stage asked of the model, and what that cost."""

from operator import add
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float = 0.0  # in llama.cpp's forward passes, or in waiting for a cluster's
    asked: int = 0
    distinct: int = 0
    computed: int = 0  # the distinct prompts that the call cache did not hold

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*map(add, self, other))

"""Cuts prompts into the chunks that are computed together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from oczy.model.llamacpp.batching import Tokens
from oczy.model.llamacpp.template import shared_length

Chunk = Sequence[Tokens]

_LOOK_BACK = 3  # a turn has up to three prompts, and the next turn extends one of them


class Packer(NamedTuple):
    sequences: int
    context: int
    slots: Callable[[Chunk], int]  # of the context, that a chunk takes

    def fits(self, chunk: Chunk) -> bool:
        alike = len({tokens.setting for tokens in chunk}) <= 1
        return len(chunk) <= self.sequences and alike and self.slots(chunk) <= self.context

    def chunks(self, pieces: Iterable[Chunk]) -> Iterator[Chunk]:
        """Greedy and in order, so what is left after any chunk is cut the same way on a resume."""
        chunk: list[Tokens] = []
        for piece in pieces:
            if chunk and not self.fits([*chunk, *piece]):
                yield chunk
                chunk = []
            chunk += piece
        if chunk:
            yield chunk

    def pieces(self, run: Sequence[Chunk]) -> Iterator[Chunk]:
        """The whole run if it fits, else each pass that does, else each prompt."""
        whole = [tokens for one in run for tokens in one]
        if self.fits(whole):
            yield whole
            return
        for one in run:
            yield from [one] if self.fits(one) else ([tokens] for tokens in one)


def flat_slots(answer_tokens: int, chunk: Chunk) -> int:
    """Where prompts share only their preamble."""
    return chunk[-1].preamble + sum(len(tokens.ids) - tokens.preamble + answer_tokens for tokens in chunk)


def tree_slots(chunk: Chunk) -> int:
    """No fewer than the chunk's prefix tree has."""
    earlier = (chunk[max(0, at - _LOOK_BACK) : at] for at in range(len(chunk)))
    return sum(
        len(tokens.ids) - max((shared_length(tokens.ids, other.ids) for other in others), default=0)
        for tokens, others in zip(chunk, earlier, strict=True)
    )

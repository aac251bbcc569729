"""Cuts prompts that extend one another into chunks, so that as little as possible is computed twice."""

from collections.abc import Iterator, Sequence

from oczy.model.batching import Tokens
from oczy.model.template import shared_length

_LOOK_BACK = 3  # a turn has up to three prompts, and the next turn extends one of them


def pack(runs: Sequence[Sequence[Sequence[Tokens]]], sequences: int, context: int) -> Iterator[list[Tokens]]:
    """Keeps the order. A chunk ends between two runs if it can, else between two passes, else in a pass."""

    def fits(chunk: Sequence[Tokens]) -> bool:
        if len(chunk) > sequences or len({tokens.setting for tokens in chunk}) > 1:
            return False
        return _slots(chunk) <= context

    chunk: list[Tokens] = []
    for run in runs:
        whole = [tokens for one in run for tokens in one]
        for piece in [whole] if fits(whole) else (part for one in run for part in _pieces(one, fits(one))):
            if chunk and not fits([*chunk, *piece]):
                yield chunk
                chunk = []
            chunk += piece
    if chunk:
        yield chunk


def _pieces(one: Sequence[Tokens], fits: bool) -> list[Sequence[Tokens]]:
    return [one] if fits else [[tokens] for tokens in one]


def _slots(chunk: Sequence[Tokens]) -> int:
    """No fewer than the chunk's prefix tree has."""
    return sum(
        len(tokens.ids)
        - max(
            (shared_length(tokens.ids, other.ids) for other in chunk[max(0, at - _LOOK_BACK) : at]), default=0
        )
        for at, tokens in enumerate(chunk)
    )

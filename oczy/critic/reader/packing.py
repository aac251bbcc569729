"""Lays a context and the messages that may follow it into one row of tokens.

Each message sees the context and itself, and the context sees only itself. So a message reads the same
whether it is alone or not, and training pays once for a context that many messages share.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from oczy.model.encoders import Encoder

CONTEXT, PADDING = 0, -1  # owners of a token; messages count from 1


class Case(NamedTuple):
    context: tuple[str, ...]  # the request comes first
    messages: tuple[str, ...]


class Packed(NamedTuple):
    """All but the last have a value for each token."""

    tokens: list[int]
    positions: list[int]
    owners: list[int]
    roles: list[int]  # which part of the context, or else which of those parts have this token too
    similarities: list[float]  # of its message to the request
    cut: bool


def role_count(parts: int) -> int:
    return parts + (1 << parts)


def pack(case: Case, similarities: Sequence[float], encoder: "Encoder", budgets: Sequence[int]) -> Packed:
    """`budgets` has the most tokens of each part of the context, and then of a message."""
    parts = [encoder.ends(text, most) for text, most in zip(case.context, budgets[:-1], strict=True)]
    messages = [encoder.ends(text, budgets[-1]) for text in case.messages]
    tokens, roles = [encoder.start], [0]
    for role, (part, _) in enumerate(parts):
        tokens += [*part, encoder.end]
        roles += [role] * (len(part) + 1)
    size, seen = len(tokens), [set(part) for part, _ in parts]
    cut = any(cut for _, cut in (*parts, *messages))
    row = Packed(tokens, list(range(size)), [CONTEXT] * size, roles, [0.0] * size, cut)
    for owner, ((message, _), similarity) in enumerate(zip(messages, similarities, strict=True), 1):
        for position, token in enumerate([*message, encoder.end], size):
            row.tokens.append(token)
            row.positions.append(position)
            row.owners.append(owner)
            row.roles.append(len(parts) + sum((token in part) << at for at, part in enumerate(seen)))
            row.similarities.append(similarity)
    return row

"""From the reader's reply kinds to what is learned: whether a message teaches, and as which kind of note."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, get_args

from oczy.agent.memory.notes import NoteKind
from oczy.agent.own_words import paragraphs
from oczy.core.replies import ReplyKind
from oczy.core.turns import Exchange

_TEACHING: tuple[NoteKind, ...] = get_args(NoteKind)
_LIKELY = 0.5


class Reading(Protocol):
    """What the bundled reader says of a message."""

    @property
    def p_correction(self) -> float: ...

    @property
    def p_kinds(self) -> Mapping[ReplyKind, float]: ...

    @property
    def kind(self) -> ReplyKind: ...


Read = Callable[[Sequence[Exchange]], Sequence[Reading]]


def teaches(exchange: Exchange, read: Read) -> bool:
    """Whether the reader takes the message to hold a fact or a rule, or to withdraw one."""
    chances = read([exchange])[0].p_kinds
    return sum(chances[kind] for kind in _TEACHING) > _LIKELY and note_kind(exchange, read) is not None


def note_kind(exchange: Exchange, read: Read) -> NoteKind | None:
    """What the message becomes, if it is learned.

    A complaint holds no fact. Rules in a longer opening message are those of its task, or its client's.
    """
    if not exchange.reply.strip():
        return None
    (reading,) = read([exchange])
    kind = max(_TEACHING, key=reading.p_kinds.__getitem__)
    if sum(reading.p_kinds[each] for each in _TEACHING) <= _LIKELY:
        return None if reading.kind == "complaint" else "correction"
    opens = not exchange.request and not exchange.answer
    return None if kind == "instruction" and opens and len(paragraphs(exchange.reply)) > 1 else kind

"""The bundled reader as agents call it, with the memory's matcher as a second opinion on what to remember.

The reader asks whether the user objected, and a fact after "I am not sure", or an added detail, does not.
It also takes a terse retraction for a complaint.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from oczy.agent.kinds import Read
from oczy.agent.matcher import Pair, Relation
from oczy.agent.matcher.matching import Matcher
from oczy.core.memo import Memo
from oczy.core.replies import ReplyKind
from oczy.core.turns import Exchange

if TYPE_CHECKING:
    from oczy.critic.reader.replies import Reader, Reading


class _Revision(NamedTuple):
    """If the matcher is so `sure` of its verdict, that share of the sources' chance goes to the target."""

    relation: Relation
    holds: bool
    sure: float
    sources: tuple[ReplyKind, ...]
    target: ReplyKind


# In this order, so that a standing note, which would be in every prompt, never rests on the matcher alone.
_REVISIONS = (
    _Revision("stands", False, 0.9, ("instruction",), "statement"),
    _Revision("stands", True, 0.9, ("correction", "statement"), "instruction"),
    _Revision("informs", True, 0.7, ("none", "complaint", "retraction"), "correction"),
    # Not of an instruction: it takes many a new rule for the end of an old one.
    _Revision("withdraws", True, 0.7, ("none", "complaint"), "retraction"),
)
_WORTH_ASKING = 0.25  # the sources' probability


def bundled_reader() -> Read:
    """Each has a cache of its own, so that a stage's batches do not depend on what ran before it."""
    return Memo(_read, 1 << 13)


@cache
def _reader() -> "Reader":
    from oczy.critic.reader.replies import Reader

    return Reader()


def _read(exchanges: Sequence[Exchange]) -> list["Reading"]:
    """Of an opening message, the matcher may only doubt."""
    readings, matcher = _reader().read(exchanges), Matcher()
    for relation, holds, sure, sources, target in _REVISIONS:
        doubted = [
            (Pair(relation, (request, answer), (reply, "")), reading.p_kinds)
            for (request, answer, reply), reading in zip(exchanges, readings, strict=True)
            if (request or answer or not holds)
            and sum(reading.p_kinds[each] for each in sources) >= _WORTH_ASKING
        ]
        for (_, kinds), chance in zip(doubted, matcher.chances([pair for pair, _ in doubted]), strict=True):
            share = chance if holds else 1 - chance
            for source in sources if share > sure else ():
                kinds[target] += share * kinds[source]
                kinds[source] *= 1 - share
    return readings

"""The bundled reader as agents call it, with the memory's matcher as a second opinion on what to remember.

The reader asks whether the user objected, and a fact after "I am not sure", or an added detail, does not.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from oczy.agent.kinds import Read
from oczy.agent.matcher import Pair, Relation
from oczy.agent.matcher.matching import LIKELY, Matcher
from oczy.core.memo import Memo
from oczy.core.replies import ReplyKind
from oczy.core.turns import Exchange

if TYPE_CHECKING:
    from oczy.critic.reader.replies import Reader, Reading

# Where the matcher finds the relation, that share of these kinds' probability goes to the other kind.
_REVISIONS: tuple[tuple[Relation, tuple[ReplyKind, ...], ReplyKind], ...] = (
    ("informs", ("none", "complaint", "retraction"), "correction"),
    ("stands", ("correction", "statement"), "instruction"),
)


def bundled_reader() -> Read:
    """Each has a cache of its own, so that a stage's batches do not depend on what ran before it."""
    return Memo(_read, 1 << 13)


@cache
def _reader() -> "Reader":
    from oczy.critic.reader.replies import Reader

    return Reader()


def _read(exchanges: Sequence[Exchange]) -> list["Reading"]:
    readings, matcher = _reader().read(exchanges), Matcher()
    for relation, sources, target in _REVISIONS:
        doubted = [
            (Pair(relation, (request, answer), (reply, "")), reading.p_kinds)
            for (request, answer, reply), reading in zip(exchanges, readings, strict=True)
            if (request or answer) and sum(reading.p_kinds[each] for each in sources) >= LIKELY
        ]
        for (_, kinds), chance in zip(doubted, matcher.chances([pair for pair, _ in doubted]), strict=True):
            for source in sources if chance > LIKELY else ():
                kinds[target] += chance * kinds[source]
                kinds[source] *= 1 - chance
    return readings

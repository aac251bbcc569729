"""The memory's matcher: a small cross-encoder that says how two things that a user said bear on each other.

Its adapter is in data/notes, with the examples from which `make matcher` trains it.
"""

from typing import Literal, NamedTuple, get_args

WEIGHTS = "notes/matcher.safetensors"  # within data/

Relation = Literal["applies", "replaces", "refers", "informs", "stands", "withdraws"]
RELATIONS: tuple[Relation, ...] = get_args(Relation)


class Pair(NamedTuple):
    """A question to the matcher.

    | relation | earlier | later |
    |---|---|---|
    | applies | a note's request and text | a new request, and "" |
    | replaces | a note's request and text | a newer note's |
    | refers | a turn's request and answer | a later message, and "" |
    | informs | a turn's request and answer | the reply, and "": it holds a fact or a rule to remember |
    | stands | a turn's request and answer | such a reply, and "": it is a rule for all answers |
    | withdraws | a turn's request and answer | the reply, and "": it takes back what the user once said |
    """

    relation: Relation
    earlier: tuple[str, str]
    later: tuple[str, str]


Example = tuple[Pair, bool]

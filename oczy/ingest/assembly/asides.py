"""Model calls that a client makes for itself, such as for a title, a route or a check of the answer."""

import re

from oczy.ingest.assembly.calls import Parsed, words_of
from oczy.ingest.nested import nested

_CHORE = re.compile(
    r"(?:your (?:task|job) is to |please )?"
    r"(?:(?:classify|categori[sz]e|detect|determine|rephrase|rewrite|reformulate|summari[sz]e|extract|route"
    r"|evaluate|grade|moderate|analy[sz]e (?:if|whether))\b"
    r"|(?:generate|write|create|provide|suggest) (?:\w+ ){0,8}(?:title|follow up questions)\b"
    r"|you are an? (?:\w+ ){0,2}(?:classifier|router|grader|evaluator|moderator|guardrail)\b"
    r"|given (?:a|the) (?:chat history|following conversation))"
)
_SAME_START = 30  # characters


def is_chore(said: Parsed) -> bool:
    """By the task that its system prompt opens with. That tells only beside another call that is none."""
    return _CHORE.match(said.system) is not None


def are_alike(system: str, other: str) -> bool:
    """Two system prompts that may differ only in what a template put in, such as documents."""
    start = min(_SAME_START, 4 * min(len(system), len(other)) // 5)
    return system == other or system[:start] == other[:start] != ""


def is_data(said: Parsed) -> bool:
    return isinstance(nested(said.answer), list | dict)


def comments_on(said: Parsed, earlier: Parsed) -> bool:
    """It is given another call's request, for a chore. Or its answer, and says less about that."""
    if earlier.request != said.request and earlier.request in said.request and not said.history:
        return _CHORE.match(words_of(said.request)) is not None
    is_given = bool(earlier.last_words) and earlier.last_words in said.request
    is_shorter = len(said.answer) < len(earlier.answer)
    return is_given and is_shorter and not are_alike(said.system, earlier.system)

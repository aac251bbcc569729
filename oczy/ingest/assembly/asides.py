"""Model calls that a client makes for itself, such as for a title, a route or a check of the answer."""

import re

from oczy.ingest.assembly.calls import Parsed
from oczy.ingest.nested import nested

_CHORE = re.compile(
    r"(?<!en)title|classif|rewrit|rephras|standalone|guardrail|moderat|followup|router|evaluat|grader"
)
_SAME_START = 30  # letters


def is_chore(said: Parsed) -> bool:
    """By the start of its system prompt. That tells only beside another call that is none."""
    return _CHORE.search(said.system) is not None


def are_alike(system: str, other: str) -> bool:
    """Two system prompts that may differ only in what a template put in, such as documents."""
    start = min(_SAME_START, 4 * min(len(system), len(other)) // 5)
    return system == other or system[:start] == other[:start] != ""


def is_data(said: Parsed) -> bool:
    return isinstance(nested(said.answer), list | dict)


def comments_on(said: Parsed, earlier: Parsed) -> bool:
    """It is given another call's answer, and says less about it."""
    is_given = bool(earlier.last_words) and earlier.last_words in said.request
    is_shorter = len(said.answer) < len(earlier.answer)
    return is_given and is_shorter and not are_alike(said.system, earlier.system)

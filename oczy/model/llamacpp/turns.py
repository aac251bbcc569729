"""Rearranges a conversation for templates that are stricter about its order than OpenAI's API is."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

Turn = dict[str, Any]  # a message as templates take it

GO_ON: Turn = {"role": "user", "content": "Continue."}
_GREETING: Turn = {"role": "user", "content": "Hello."}


def arrangements(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """From the conversation as it is, to the one that the most templates take."""
    yield list(turns)
    filled = [_filled(turn) if turn["role"] == "assistant" else turn for turn in turns]
    yield filled
    opening = next((at for at, turn in enumerate(filled) if turn["role"] != "system"), len(filled))
    system = joined(filled[:opening])
    rest = joined(
        [turn | {"role": "user"} if turn["role"] == "system" else turn for turn in filled[opening:]]
    )
    asked = bool(rest) and rest[0]["role"] == "user"
    if rest:
        yield [*system, *[_GREETING] * (not asked), *rest]
    if system and asked:  # without a system role, models read instructions from the first user turn
        yield [rest[0] | {"content": f"{system[0]['content']}\n\n{rest[0]['content']}"}, *rest[1:]]
    elif system:
        yield [system[0] | {"role": "user"}, *rest]


def joined(turns: Sequence[Turn]) -> list[Turn]:
    """Neighbours of one role become one, but for tools' results."""
    made: list[Turn] = []
    for role, group in groupby(turns, key=lambda turn: turn["role"]):
        same = list(group)
        if role == "tool":
            made += same
            continue
        made.append(same[0] | {"content": "\n\n".join(turn["content"] for turn in same if turn["content"])})
        if calls := [call for turn in same for call in turn.get("tool_calls", ())]:
            made[-1]["tool_calls"] = calls
    return made


def _filled(turn: Turn) -> Turn:
    """Some templates refuse an answer that is empty, or that has no field for its reasoning."""
    return turn | {
        "content": turn["content"] or ("" if "tool_calls" in turn else " "),
        "reasoning_content": "",
    }

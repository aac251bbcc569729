"""Corrections as preference pairs, in the JSON Lines form that TRL's DPO trainer reads."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Any

from oczy.report.scores import Scored


def preference_pairs(
    scored: Sequence[Scored], *, threshold: float, chat: bool
) -> tuple[list[dict[str, Any]], Counter[str]]:
    """The pairs, likeliest first, and why each other correction gave none. A label outranks a score."""

    def corrected(each: Scored) -> bool:
        outcome = each.turn.outcome
        return outcome == "corrected" if outcome else (each.p_correction or 0) >= threshold

    found: list[tuple[float, dict[str, Any]]] = []
    skipped: Counter[str] = Counter()
    for _, group in groupby(scored, lambda each: each.turn.conversation_id):
        turns = list(group)
        for at, (each, following) in enumerate(zip_longest(turns, turns[1:])):
            if not corrected(each):
                continue
            rejected = each.turn.answer
            if following is None or following.turn.request != each.turn.reply:
                skipped["no answer to the correction is logged"] += 1
            elif corrected(following):
                skipped["the next answer was corrected too"] += 1
            elif (
                not (rejected.strip() and following.turn.answer.strip()) or following.turn.answer == rejected
            ):
                skipped["an answer is empty, or both are the same"] += 1
            else:
                found.append((each.p_correction or 0, _pair(turns[: at + 1], following.turn.answer, chat)))
    return [pair for _, pair in sorted(found, key=lambda pair: -pair[0])], skipped


def _pair(so_far: Sequence[Scored], chosen: str, chat: bool) -> dict[str, Any]:
    last = so_far[-1].turn
    if not chat:
        return {"prompt": last.request, "chosen": chosen, "rejected": last.answer}
    messages = [
        {"role": role, "content": text}
        for each in so_far
        for role, text in (("user", each.turn.request), ("assistant", each.turn.answer))
    ]
    return {
        "prompt": messages[:-1],
        "chosen": [{"role": "assistant", "content": chosen}],
        "rejected": messages[-1:],
    }

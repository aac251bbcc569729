"""Corrections as preference pairs, in the JSON Lines form that TRL's DPO trainer reads."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from oczy.critic.reader.packing import Case
from oczy.datasets.dataset import LogTurn
from oczy.report.scores import Scored

_APOLOGISES = "the next answer apologises or speaks of the correction"
_NEEDS_HISTORY = "the request relies on earlier turns, which only --chat keeps"
_CAUSES = {
    "addresses_correction": _APOLOGISES,
    "partial": "the next answer answers only the correction",
    "needs_correction": "the next answer relies on what the prompt lacks",
    "needs_history": _NEEDS_HISTORY,
}
# The judge finds most of these and much else. These few must never get through.
_APOLOGY = re.compile(
    r"[^.!?\n]{0,40}\b(sorry|apolog|my (mistake|bad|error)"
    r"|you('|\u2019| a)re (\w+ )?(right|correct)|good catch)",
    re.IGNORECASE,
)


class _Candidate(NamedTuple):
    conversation: Sequence[LogTurn]
    at: int  # the corrected turn
    p_correction: float

    @property
    def chosen(self) -> str:
        return self.conversation[self.at + 1].answer.strip()

    @property
    def case(self) -> Case:
        turn = self.conversation[self.at]
        return Case((turn.request, turn.answer, turn.reply or ""), (self.chosen,))


def preference_pairs(
    scored: Sequence[Scored], *, threshold: float, chat: bool
) -> tuple[list[dict[str, Any]], Counter[str]]:
    """The pairs, likeliest first, and why each other correction gave none. A label outranks a score."""
    found = list(_candidates(scored, threshold, chat))
    skipped = Counter(each for each in found if isinstance(each, str))
    candidates = sorted((it for it in found if not isinstance(it, str)), key=lambda it: -it.p_correction)
    if not candidates:
        return [], skipped
    from oczy.critic.reader.pairs import find_faults

    pairs = []
    for candidate, faults in zip(candidates, find_faults([it.case for it in candidates]), strict=True):
        has_history = chat or candidate.at == 0
        if faults := [fault for fault in faults if not (fault == "needs_history" and has_history)]:
            skipped[_CAUSES[faults[0]]] += 1
        else:
            pairs.append(_pair(candidate, chat))
    return pairs, skipped


def _candidates(scored: Sequence[Scored], threshold: float, chat: bool) -> Iterator[_Candidate | str]:
    """For each correction, a candidate or the plain cause that rules it out."""
    for _, group in groupby(scored, lambda each: each.turn.conversation_id):
        own = [each for each in group if not each.turn.is_regenerated]
        turns = [each.turn for each in own]
        corrected = [_is_corrected(each, threshold) for each in own]
        for at in (at for at in range(len(own)) if corrected[at]):
            candidate, rejected = _Candidate(turns, at, own[at].p_correction or 0), turns[at].answer.strip()
            if at + 1 == len(turns) or turns[at + 1].request != turns[at].reply:
                yield "no answer to the correction is logged"
            elif corrected[at + 1]:
                yield "the next answer was corrected too"
            elif not (rejected and candidate.chosen) or candidate.chosen == rejected:
                yield "an answer is empty, or both are the same"
            elif _APOLOGY.match(candidate.chosen):
                yield _APOLOGISES
            elif at and corrected[at - 1] and not chat:
                yield _NEEDS_HISTORY
            else:
                yield candidate


def _is_corrected(scored: Scored, threshold: float) -> bool:
    if scored.turn.outcome:
        return scored.turn.outcome == "corrected"
    return scored.p_correction is not None and scored.p_correction >= threshold


def _pair(candidate: _Candidate, chat: bool) -> dict[str, Any]:
    last = candidate.conversation[candidate.at]
    if not chat:
        # TRL tokenizes prompt + answer as one text. Without a line break, a token can span both and be lost.
        return {
            "prompt": f"{last.request.strip()}\n",
            "chosen": candidate.chosen,
            "rejected": last.answer.strip(),
        }
    messages = [
        {"role": role, "content": text}
        for turn in candidate.conversation[: candidate.at + 1]
        for role, text in (("user", turn.request), ("assistant", turn.answer.strip()))
    ]
    return {
        "prompt": messages[:-1],
        "chosen": [{"role": "assistant", "content": candidate.chosen}],
        "rejected": messages[-1:],
    }

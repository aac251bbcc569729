"""Whether an answer follows a note, judged with no expected answer.

A fact shows in its value. A standing instruction shows in a sign: whatever most sets the answers with it
apart from those without, such as a dash that opens a line.
"""

import re
from collections import Counter
from collections.abc import Sequence

from oczy.core.mentions import Answer
from oczy.core.words import content_words
from oczy.model.calls import Completion

_TOKEN = re.compile(r"\n|[^\W\d]+|\d+|\S")
_LINE, _END, _WITHOUT = "<line>", "<end>", "<without> "
_LONGEST = 3  # tokens in a sign
_LEAST_GAP = 0.3  # between the shares of answers that have it


def uses_note(request: str, answer: str, note: str, value: str | None) -> bool:
    """With no value, it needs half of the words that the note adds to the request."""
    if value:
        return Answer(answer).gives(value, request)
    telling = content_words(note) - content_words(request)
    return 2 * len(telling & content_words(answer)) >= max(1, len(telling))


def sign_of(instructed: Sequence[Completion], plain: Sequence[Completion]) -> str | None:
    """From answers to the same requests. None if the instruction makes no steady difference."""
    gaps = Counter(sign for each in instructed for sign in _signs(each))
    gaps.subtract(sign for each in plain for sign in _signs(each))
    # What an instruction brings says more than what it displaces.
    for direction, prefix in ((1, ""), (-1, _WITHOUT)):
        gap, _, sign = max(
            ((direction * it, len(sign), sign) for sign, it in gaps.items()), default=(0, 0, "")
        )
        if gap and gap >= _LEAST_GAP * len(plain):
            return prefix + sign
    return None


def shows(answer: Completion, sign: str) -> bool:
    return (sign.removeprefix(_WITHOUT) in _signs(answer)) != sign.startswith(_WITHOUT)


def _signs(answer: Completion) -> set[str]:
    found = [_LINE if each == "\n" else each for each in _TOKEN.findall(f"\n{answer.text}")]
    found += [] if answer.cut else [_END]
    return {" ".join(found[at : at + size + 1]) for size in range(_LONGEST) for at in range(len(found))}

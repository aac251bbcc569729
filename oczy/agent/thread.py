"""A conversation as the memory reads it: the user's own words, and which turn each message refers to."""

from collections.abc import Callable, Sequence

from oczy.agent.matcher import Pair
from oczy.agent.matcher.matching import LIKELY, Matcher
from oczy.agent.own_words import own_words
from oczy.agent.prompts import NOTES_HEADING
from oczy.core.turns import Exchange
from oczy.model.calls import Message

_TURNS = 6  # before the latest message; earlier ones are out of reach
_CHAIN = 3  # messages that one request may be put together from
_FOLLOWS = 0.8  # the chance from which two are joined
_CHANCE_WEIGHT, _RECENCY = 0.25, 0.15  # beside the cosine of a turn's request with the latest message


class Thread:
    """Up to the user's latest message. Turns count from the first that is within reach."""

    def __init__(self, messages: Sequence[Message], matcher: Matcher) -> None:
        said: list[list[str]] = []
        for role, content in messages:
            if role == "user":
                said.append([content, ""])
            elif role == "assistant" and said:
                said[-1][1] = content
        # Notes are never sent back to a client, so a turn that shows some is a worked example.
        start = max(
            (at + 1 for at, (text, _) in enumerate(said) if text.startswith(NOTES_HEADING)), default=0
        )
        said = said[start:][-_TURNS - 1 :] or [["", ""]]
        self.texts, self._answers = own_words([text for text, _ in said]), [answer for _, answer in said]
        self.last, self._matcher = len(said) - 1, matcher

    @property
    def exchange(self) -> Exchange:
        """An opening message follows an empty request and answer."""
        request, answer = (self.texts[-2], self._answers[-2]) if self.last else ("", "")
        return Exchange(request, answer, self.texts[-1])

    def referred_to(self) -> int | None:
        """The turn that the latest message corrects, adds to or withdraws."""
        if not self.last:
            return None
        chances = self._matcher.chances([self._pair(turn, self.last) for turn in range(self.last)])
        if not (likely := [turn for turn, chance in enumerate(chances) if chance > LIKELY]):
            return None
        # The matcher sees one turn at a time, and finds that a correction could be about many.
        *earlier, latest = self._matcher.vectors(self.texts)
        scores = [
            float(it @ latest) + _CHANCE_WEIGHT * chance for it, chance in zip(earlier, chances, strict=True)
        ]
        scores[-1] += _RECENCY
        return max([*likely, self.last - 1], key=scores.__getitem__)

    def request(self, turn: int, skip: Callable[[str], bool] = lambda text: False) -> str:
        """That turn's message, after those that it needs to be understood. The first is never skipped."""
        first = turn
        while first > max(0, turn - _CHAIN + 1) and self._follows(first):
            first -= 1
        later = [text for text in self.texts[first + 1 : turn + 1] if not skip(text)]
        return " ".join(dict.fromkeys([self.texts[first], *later]))

    def _follows(self, turn: int) -> bool:
        return self._matcher.chances([self._pair(turn - 1, turn)])[0] > _FOLLOWS

    def _pair(self, turn: int, later: int) -> Pair:
        return Pair("refers", (self.texts[turn], self._answers[turn]), (self.texts[later], ""))

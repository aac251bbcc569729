"""A conversation as the memory reads it: the user's own words, and which turn each message refers to."""

from collections.abc import Callable, Sequence

from oczy.agent.matcher import Pair
from oczy.agent.matcher.matching import LIKELY, Matcher
from oczy.agent.own_words import own_words
from oczy.core.turns import Exchange
from oczy.model.calls import Message

_TURNS = 6  # before the latest message; earlier ones are out of reach
_CHAIN = 3  # messages that one request may be put together from


class Thread:
    """Up to the user's latest message. Turns count from the first that is within reach."""

    def __init__(self, messages: Sequence[Message], matcher: Matcher) -> None:
        said: list[list[str]] = []
        for role, content in messages:
            if role == "user":
                said.append([content, ""])
            elif role == "assistant" and said:
                said[-1][1] = content
        said = said[-_TURNS - 1 :]
        self.texts, self._answers = own_words([text for text, _ in said]), [answer for _, answer in said]
        self.last, self._matcher = len(said) - 1, matcher

    @property
    def exchange(self) -> Exchange:
        """An opening message follows an empty request and answer."""
        request, answer = (self.texts[-2], self._answers[-2]) if self.last else ("", "")
        return Exchange(request, answer, self.texts[-1])

    def referred_to(self) -> int | None:
        """The turn that the latest message corrects, adds to or withdraws."""
        turns = range(self.last)
        chances = self._matcher.chances([self._pair(turn, self.last) for turn in turns])
        chance, turn = max(zip(chances, turns, strict=True), default=(0.0, None))
        return turn if chance > LIKELY else None

    def request(self, turn: int, skip: Callable[[str], bool] = lambda text: False) -> str:
        """That turn's message, after those that it needs to be understood. The first is never skipped."""
        first = turn
        while first > max(0, turn - _CHAIN + 1) and self._follows(first):
            first -= 1
        later = [text for text in self.texts[first + 1 : turn + 1] if not skip(text)]
        return " ".join(dict.fromkeys([self.texts[first], *later]))

    def _follows(self, turn: int) -> bool:
        return self._matcher.chances([self._pair(turn - 1, turn)])[0] > LIKELY

    def _pair(self, turn: int, later: int) -> Pair:
        return Pair("refers", (self.texts[turn], self._answers[turn]), (self.texts[later], ""))

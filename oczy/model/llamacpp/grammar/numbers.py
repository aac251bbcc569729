"""JSON numbers, with or without bounds."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import ceil, floor, inf, lcm, nextafter
from typing import NamedTuple

from oczy.model.llamacpp.grammar.rules import DIGIT, Choice, Option, Repeat

_DIGITS, _DECIMALS = 19, 12
_WHOLE = Choice((), (b"-",)), Choice((b"0",), (DIGIT - set(b"0"), Repeat(DIGIT, 0, _DIGITS - 1)))
_FRACTION = Choice((), (b".", Repeat(DIGIT, 1, 17)))
_EXPONENT = Choice((), (frozenset(b"eE"), Choice((), (frozenset(b"+-"),)), Repeat(DIGIT, 1, 2)))

Bound = tuple[float, bool]  # and whether it is left out


class _Between(NamedTuple):
    """A number without its sign. Bounds and step are in units of the last decimal."""

    low: int
    high: int
    step: int
    decimals: int
    written: str = ""

    def options(self) -> Iterator[Option]:
        whole, point, fraction = self.written.partition(".")
        if self.written[-1:].isdigit() and self._holds(self._value, 1):
            yield ()
        following = "" if whole == "0" and not point else "0123456789"
        for character in following + "." * bool(whole and self.decimals and not point):
            longer = self._replace(written=self.written + character)
            if (not point or len(fraction) < self.decimals) and longer._can_end():
                yield character.encode(), longer

    @property
    def _value(self) -> int:
        whole, _, fraction = self.written.partition(".")
        return int(whole + fraction.ljust(self.decimals, "0"))

    def _can_end(self) -> bool:
        whole, point, fraction = self.written.partition(".")
        more = range(1 if point or whole == "0" else _DIGITS + 1 - len(whole))
        unit = 10 ** (self.decimals - len(fraction))
        return any(self._holds(self._value * 10**digits, unit * 10**digits) for digits in more)

    def _holds(self, first: int, count: int) -> bool:
        """Whether one of so many values from `first` on is allowed."""
        return min(first + count - 1, self.high) // self.step * self.step >= max(first, self.low)


def number(
    whole: bool, lows: Sequence[Bound], highs: Sequence[Bound], steps: Sequence[float]
) -> list[Option]:
    """No options if no number fits."""
    if not (lows or highs or steps):
        return [_WHOLE if whole else (*_WHOLE, _FRACTION, _EXPONENT)]
    decimals = 0 if whole else _DECIMALS
    scale, limit = 10**decimals, 10 ** (decimals + _DIGITS) - 1
    low = max([-limit, *(ceil(_included(bound, inf) * scale) for bound in lows)])
    high = min([limit, *(floor(_included(bound, -inf) * scale) for bound in highs)])
    step = lcm(*((Fraction(str(each)) * scale).numerator for each in steps))
    signs = {
        b"": _Between(max(low, 0), high, step, decimals),
        b"-": _Between(max(-high, 1), -low, step, decimals),
    }
    return [(sign, rule) for sign, rule in signs.items() if any(rule.options())]


def _included(bound: Bound, inwards: float) -> Fraction:
    value, excluded = bound
    return Fraction(str(nextafter(value, inwards) if excluded else value))

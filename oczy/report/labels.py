"""Fits labels into a chart: long names into a narrow margin, and points' names clear of each other."""

import unicodedata
from collections.abc import Sequence
from itertools import product
from math import hypot

from oczy.core.display import sanitised

Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels
Pixel = tuple[float, float]

LINE = 13  # pixels


def width(text: str) -> float:
    """Pixels at the charts' font size. An estimate on the wide side, as the reader's font is unknown."""
    return sum(map(_char_width, text))


def _char_width(char: str) -> float:
    if unicodedata.east_asian_width(char) in "WF":
        return 15
    if not char.isascii() or char in "MWmw@%":
        return 11.5
    return 3.8 if char in " fijlrtI.,:;'!|-" else 6.8 if char.islower() or char.isdigit() else 9


def wrapped(text: str, room: float, most: int = 3) -> list[str]:
    """At most `most` lines. A cut is made in the middle, since similar names tend to differ at an end."""
    rest, lines = " ".join(sanitised(text).split()), list[str]()
    while width(rest) > room and len(lines) < most - 1:
        fits = _fitting(rest, room)
        end = space if (space := rest.rfind(" ", 0, fits + 1)) > 0 else fits
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    if width(rest) > room:
        rest = "…" + rest[-_fitting(rest[::-1], room - width("…")) :]
    return [*lines, rest]


def _fitting(text: str, room: float) -> int:
    return next((end for end in range(1, len(text)) if width(text[: end + 1]) > room), len(text))


def placed(points: Sequence[Pixel], names: Sequence[str], bars: Sequence[Box], frame: Box) -> list[Box]:
    """A box for each point's name: the nearest that is in the frame and covers the least."""
    taken = [(x - 6, y - 6, x + 6, y + 6) for x, y in points]
    for (x, y), name in zip(points, names, strict=True):
        wide = width(name)
        costs = {}
        for left, row in product((x + 8, x - 8 - wide), sorted(range(-16, 17), key=abs)):
            top = y + (row * 0.7 - 0.5) * LINE
            box = (left, top, left + wide, top + LINE)
            if frame[0] <= box[0] and frame[1] <= box[1] and box[2] <= frame[2] and box[3] <= frame[3]:
                covered = 1000 * _overlaps(box, taken) + 25 * _overlaps(box, bars)
                costs[box] = covered + hypot(8, row * LINE)
        taken.append(min(costs, key=costs.__getitem__, default=(x, y, x + wide, y + LINE)))
    return taken[len(points) :]


def _overlaps(box: Box, others: Sequence[Box]) -> int:
    return sum(box[0] < o[2] and o[0] < box[2] and box[1] < o[3] and o[1] < box[3] for o in others)

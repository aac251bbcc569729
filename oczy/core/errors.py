"""The error that a user can act on, and the wording of validation failures."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class OczyError(Exception):
    """Bad input or a bad environment. The message names the place and the cause; the CLI exits with 2."""


class TransientError(OczyError):
    """A fault of the network, the disk or a cluster, which a later try may not meet. Deployments retry it."""


class NoReplies(OczyError):
    """The logs hold nothing for the reader to read. A night waits for more."""


class NoNotes(OczyError):
    """A memory holds nothing to consolidate. A night waits for more."""


class GateFailed(OczyError):
    """An adapter did not pass its gate. Its run is whole, and marked as failed."""


class Paused(OczyError):
    """A consolidation has reached its deadline, and has saved its work. Its argument says where."""

    def __str__(self) -> str:
        return f"--max-hours: stopped {self.args[0]}; the same command goes on from there"


class OutOfTime(Exception):
    """A stage has read what it could by its deadline. The run goes on without the other turns."""

    def __init__(self, unread: list[str]) -> None:
        super().__init__(f"{len(unread)} turns are not read yet")
        self.unread = unread


def suggest(name: str, known: Iterable[str]) -> str:
    """A clause that points from a mistyped name to the nearest known one, or lists them all."""
    names = sorted(known)
    close = get_close_matches(name, names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


def place(location: Iterable[str | int]) -> str:
    """('episodes', 3, 'id') as 'episodes[3].id'."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def cause(problem: Mapping[str, Any]) -> str:
    """One of pydantic's problems in plain words, with the offending value."""
    if problem["type"] == "missing":
        return "is missing"
    message = str(problem["msg"]).removeprefix("Value error, ").replace("Input should", "should")
    message = message.replace("a valid tuple", "a list").replace("Tuple should", "should")
    return message if isinstance(problem["input"], dict) else f"{message} (got {problem['input']!r:.60})"

"""Everything that a deployed assistant knows of a turn. The critic and the modulators get nothing else."""

from dataclasses import dataclass
from typing import Protocol

from oczy.core.turns import Exchange
from oczy.model.calls import Message, Prompt, Vector

READING = (Message("system", "Notice whether the user accepts your answer or corrects it."),)


@dataclass(frozen=True)
class Answered:
    """A turn before its reply exists."""

    request: str
    note: str | None
    note_match: float
    answer: str
    logprobs: tuple[float, ...]
    hidden: Vector
    position: int = 0  # in a logged conversation


@dataclass(frozen=True)
class Heard:
    answered: Answered
    reply: str
    reply_hidden: Vector | None  # None where nothing reads it, which saves a model call


class Judge(Protocol):
    """A trained critic, as a modulator sees it."""

    def p_corrected(self, answered: Answered) -> float: ...

    def p_correction(self, heard: Heard) -> float: ...

    def p_correction_from_words(self, reply: str) -> float: ...


def reading_prompt(exchange: Exchange) -> Prompt:
    """The prompt whose last message gives `reply_hidden`. It leaves the note out, so arms can share it."""
    request, answer, reply = exchange
    return Prompt(READING, (Message("user", request), Message("assistant", answer), Message("user", reply)))

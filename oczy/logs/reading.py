"""How a logged conversation is put to the model: what is cut, and how much history a turn sees.

All of this depends only on a turn and those before it, so a conversation that grows keeps its vectors.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from oczy.agent.evidence import READING
from oczy.model.calls import Message, Prompt, Vector
from oczy.settings import LogSettings

_FRAME_TOKENS = 12  # about what a chat template adds to a request and its answer
_MOST_CHARACTERS_PER_TOKEN = 64  # so that a huge message is not tokenized whole

Pass = Sequence[Prompt]
"""Prompts that extend or branch from one another, and so take one pass through the model."""


class Reader(Protocol):
    """All that stages on logs may ask of a model."""

    @property
    def identity(self) -> str:
        """Changes with whatever in the model could change a vector."""

    def read(
        self, runs: Sequence[Sequence[Pass]], layers: Sequence[int | float]
    ) -> Iterator[list[list[Vector]]]:
        """Batch by batch, for each pass that is finished, the states over each prompt's last message.

        They are pooled, as [layers, width].
        The passes of a run share their beginning, and are kept in one batch where they fit.
        """

    def drop_cached_calls(self) -> None: ...

    def count(self, text: str) -> int: ...

    def clip(self, text: str, tokens: int) -> str: ...


class Said(NamedTuple):
    request: str
    answer: str
    replies: tuple[str, ...]  # none, the reply, or the reply and its stripped form


class Framed(NamedTuple):
    prompts: Pass  # one that ends with the answer, then one for each of the replies
    history_from: int  # the first earlier turn that it sees
    cut: bool


def frame(turns: Sequence[Said], model: Reader, settings: LogSettings) -> Iterator[Framed]:
    """History grows turn by turn, so that turns share it. Past its budget, it shrinks to half of that."""
    limit = settings.message_tokens
    earlier: list[tuple[Message, Message]] = []
    sizes: list[int] = []
    start = 0
    for turn in turns:
        if sum(sizes[start:]) > settings.history_tokens:
            while sum(sizes[start:]) > settings.history_tokens // 2:
                start += 1
        whole = (turn.request, turn.answer, *turn.replies)
        request, answer, *replies = kept = [
            model.clip(text[: limit * _MOST_CHARACTERS_PER_TOKEN], limit) for text in whole
        ]
        earlier.append((Message("user", request), Message("assistant", answer)))
        sizes.append(model.count(request) + model.count(answer) + _FRAME_TOKENS)
        answered = tuple(message for pair in earlier[start:] for message in pair)
        prompts = [answered, *((*answered, Message("user", reply)) for reply in replies)]
        yield Framed([Prompt(READING, messages) for messages in prompts], start, tuple(kept) != whole)


def tokens_needed(settings: LogSettings) -> int:
    """Of the longest prompt, with room for the template and the system message."""
    return settings.history_tokens + 3 * settings.message_tokens + 128

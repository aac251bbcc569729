"""How a logged conversation is put to the model: what is cut, and how much history a turn sees.

All of this depends only on a turn and those before it, so a conversation that grows keeps its vectors.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from oczy.agent.evidence import READING
from oczy.core.settings import LogSettings
from oczy.model.calls import Message, Prompt

if TYPE_CHECKING:  # or a change to the seams would change every shard's key
    from oczy.model.seams import StateReader

_FRAME_TOKENS = 12  # about what a chat template adds to a request and its answer
_MOST_CHARACTERS_PER_TOKEN = 64  # so that a huge message is not tokenized whole


class Said(NamedTuple):
    request: str
    answer: str
    replies: tuple[str, ...]  # none, the reply, or the reply and its stripped form


class Framed(NamedTuple):
    prompts: Sequence[Prompt]  # one that ends with the answer, then one for each of the replies
    history_from: int  # the first earlier turn that it sees
    cut: bool


def frame(turns: Sequence[Said], model: "StateReader", settings: LogSettings) -> Iterator[Framed]:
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

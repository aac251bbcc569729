"""How models mark the reasoning that comes before their answer."""

from collections.abc import Container
from typing import NamedTuple


class Thought(NamedTuple):
    opens: str
    closes: str
    gap: str = ""  # on both sides of `closes`, when there is no reasoning
    then: tuple[str, ...] = ()  # markup that may stand between it and the answer

    @property
    def closing(self) -> str:
        return self.gap + self.closes + self.gap


THINK = Thought("<think>", "</think>", "\n\n")  # any model may spell this out
CHANNEL = "<|channel|>"  # of the Harmony format, as in gpt-oss
_FINAL = "<|start|>assistant", f"{CHANNEL}final<|message|>", f"{CHANNEL}final <|constrain|>json<|message|>"
_THOUGHTS = (
    THINK,
    *(
        Thought(f"<{tag}>", f"</{tag}>")
        for tag in ("seed:think", "mm:think", "ifm|think", "think:opensource")
    ),
    Thought("[THINK]", "[/THINK]"),
    Thought("<|START_THINKING|>", "<|END_THINKING|>", then=("<|START_TEXT|>", "<|START_RESPONSE|>")),
    Thought("<|channel>thought", "<channel|>"),
    Thought("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", "\n"),
)
_CHANNELS = tuple(
    Thought(f"{CHANNEL}{it}<|message|>", "<|end|>", then=_FINAL) for it in ("analysis", "commentary")
)
MARKUP = " ".join(it.opens + it.closes for it in _THOUGHTS)


def thoughts_of(source: str, special: Container[str]) -> tuple[Thought, ...]:
    """Those that a model's template or its special tokens show."""
    known = tuple(it for it in _THOUGHTS if it.opens in source or it.closes in source or it.closes in special)
    return known + _CHANNELS * (f"{CHANNEL}final" in source)


def left_open(prompt: str, thoughts: tuple[Thought, ...]) -> Thought | None:
    return next((it for it in thoughts if prompt.rstrip().endswith(it.opens)), None)

"""Tokenizes a rendered prompt as llama.cpp does, but for markup that came in a message, which stays text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from oczy.core.errors import OczyError
from oczy.model.llamacpp.llama import Llama

_PRIVATE_USE = range(0xF0000, 0x10FFFE)
_MANY = 2000  # control tokens; llama.cpp takes quadratic time to find them
_SPACE = " \t\n\v\f\r"
_TAG = re.compile(r"[<\[].+[>\]]")


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """The longest first, and as a group."""
    names = sorted(filter(None, texts), key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")


class Tokenizer:
    def __init__(self, llama: Llama, markup: str) -> None:
        """A user-defined token is markup if `markup` has it. Others, such as indents, are words."""
        self._llama = llama
        self.special = llama.special_tokens()
        self._controls = any_of(text for text, it in self.special.items() if it.control)
        self._tags = {
            text
            for text, it in self.special.items()
            if not it.control and _TAG.fullmatch(text) and text in markup
        }
        self.markup = any_of(text for text, it in self.special.items() if it.control or text in self._tags)
        self.turn_ends = any_of(text for text, it in self.special.items() if llama.ends_turn(it.token))

    def splits_plainly(self, text: str) -> bool:
        """Whether control tokens are all of its markup, and leave the text beside them as it is."""
        strips = any(it.strips_left or it.strips_right for it in self.special.values())
        return (
            not strips and not self._tags and self._in_parts(text, {}) == self.tokenize(text, {}, bos=False)
        )

    def tokenize(self, text: str, hidden: Mapping[str, str], *, bos: bool = True) -> list[int]:
        """`hidden` has the markup that each stand-in replaced."""
        in_parts = hidden or len(self._controls.findall(text)) > _MANY
        ids = self._in_parts(text, hidden) if in_parts else self._llama.tokenize(text, control=True)
        if bos and self._llama.adds_bos and ids[:1] != [self._llama.bos]:
            ids.insert(0, self._llama.bos)
        return ids

    def _in_parts(self, text: str, hidden: Mapping[str, str]) -> list[int]:
        parts = self._controls.split(text)
        ids: list[int] = []
        for index, part in enumerate(parts):
            if index % 2:
                ids.append(self.special[part].token)
                continue
            if index and self.special[parts[index - 1]].strips_right:
                part = part.lstrip(_SPACE)
            if index + 1 < len(parts) and self.special[parts[index + 1]].strips_left:
                part = part.rstrip(_SPACE)
            ids += self._spelled(part, hidden)
        return ids

    def _spelled(self, text: str, hidden: Mapping[str, str]) -> list[int]:
        """llama.cpp would find a user-defined token in any text, so the text is cut inside it."""
        stretches = [""]
        for character in text:
            original = hidden.get(character, character)
            if character in hidden and original in self._tags:
                stretches[-1] += original[0]
                stretches.append(original[1:])
            else:
                stretches[-1] += original
        ids = self._llama.tokenize(stretches[0])
        for stretch in stretches[1:]:  # after a newline, SentencePiece puts no space before it
            lead, both = self._llama.tokenize("\n"), self._llama.tokenize(f"\n{stretch}")
            ids += both[len(lead) :] if both[: len(lead)] == lead else self._llama.tokenize(stretch)
        return ids


class Hider:
    """Swaps markup for unused characters, while a template adds its own."""

    def __init__(self, tokenizer: Tokenizer, content: str) -> None:
        """`content` is all the text that will be hidden."""
        self._markup, self._content = tokenizer.markup, content
        self._stand_ins: dict[str, str] = {}
        self._unused: Iterable[str] | None = None
        self.hidden: dict[str, str] = {}

    def hide(self, value: Any, keep: Iterable[str] = ()) -> Any:
        """In a string, or in all the strings of JSON."""
        if isinstance(value, str):
            return self._markup.sub(lambda it: it[0] if it[0] in keep else self._stand_in(it[0]), value)
        if isinstance(value, Mapping):
            return {self.hide(key): self.hide(each) for key, each in value.items()}
        return [self.hide(each) for each in value] if isinstance(value, list) else value

    def _stand_in(self, markup: str) -> str:
        if markup not in self._stand_ins:
            if self._unused is None:
                used = set(self._content)
                self._unused = (chr(code) for code in _PRIVATE_USE if chr(code) not in used)
            if not (stand_in := next(iter(self._unused), "")):
                raise OczyError("the messages use nearly all of Unicode's private-use characters")
            self._stand_ins[markup], self.hidden[stand_in] = stand_in, markup
        return self._stand_ins[markup]

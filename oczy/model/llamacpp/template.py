"""Turns messages into tokens through the model's own chat template. Users' text stays text."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import compress, count
from operator import ne
from typing import Any

from jinja2 import TemplateError
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from oczy.core.errors import OczyError
from oczy.model.calls import Message, Prompt
from oczy.model.llamacpp.batching import Tokens
from oczy.model.llamacpp.llama import Llama

_PRIVATE_USE = range(0xF0000, 0x10FFFE)
_PROBE = Message("user", "Does this message reach the model")


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Some templates print today's date, which would give every day its own prompts."""
        return date(2025, 1, 1).strftime(f)


class ChatTemplate:
    def __init__(self, llama: Llama, override: str | None) -> None:
        source = override or llama.chat_template
        if not source:
            raise OczyError("the model has no chat template; give one, in Jinja, as model.chat_template")
        self._llama = llama
        self._special = llama.special_tokens()
        names = sorted(filter(None, self._special), key=len, reverse=True)
        self._special_text = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")
        self._preambles: dict[tuple[Message, ...], list[int]] = {}
        ends = {"bos_token": llama.token_text(llama.bos), "eos_token": llama.token_text(llama.eos)}
        try:
            self._formatters = {
                answering: _Formatter(source, add_generation_prompt=answering, stop_token_ids=None, **ends)
                for answering in (False, True)
            }
        except TemplateError as error:
            raise OczyError(f"model.chat_template: not a Jinja template: {error}") from error
        if _PROBE.content not in self.render([_PROBE], answering=True):
            raise OczyError(
                f"model.chat_template: {source[:40]!r} leaves the messages out; "
                "give the template's Jinja text, not its name or its path"
            )

    def render(self, messages: Sequence[Message], *, answering: bool) -> str:
        plain: list[Any] = [message._asdict() for message in messages]
        try:
            text = self._formatters[answering](messages=plain, enable_thinking=False).prompt
        except (TemplateError, ValueError, TypeError) as error:
            if messages[0].role != "system":
                raise OczyError(f"model.chat_template: cannot render a conversation: {error}") from error
            # Some templates have no system role; their models read instructions from the first user turn.
            system, first, *rest = messages
            merged = Message("user", f"{system.content}\n\n{first.content}")
            return self.render([merged, *rest], answering=answering)
        return text if answering else text.rstrip()

    def for_answer(self, prompt: Prompt) -> Tokens:
        """States are pooled from the last token of the prompt, which writes the first of the answer."""
        ids = self._tokenize(prompt.preamble + prompt.messages, answering=True, opening=prompt.opening)
        return self._with_preamble(prompt, ids, len(ids) - 1)._replace(
            avoid=self._first_tokens(prompt.avoid), favour=self._first_tokens(prompt.favour)
        )

    def for_reading(self, prompt: Prompt) -> Tokens:
        """States are pooled over the last message and the token that closes it."""
        *earlier, last = prompt.preamble + prompt.messages
        ids = self._tokenize([*earlier, last], answering=False)
        emptied = self._tokenize([*earlier, last._replace(content="")], answering=False)
        return self._with_preamble(prompt, ids, min(shared_length(ids, emptied), len(ids) - 1))

    def _first_tokens(self, words: Sequence[str]) -> tuple[int, ...]:
        """Of each word in mid-sentence. SentencePiece would put a token of its own before a leading space."""
        lead = len(self._llama.tokenize("a"))
        return tuple(sorted({self._llama.tokenize(f"a {word}")[lead] for word in words}))

    def _with_preamble(self, prompt: Prompt, ids: list[int], start: int) -> Tokens:
        if prompt.preamble not in self._preambles:
            one, other = (
                self._tokenize([*prompt.preamble, Message("user", text)], answering=False) for text in "a7"
            )
            self._preambles[prompt.preamble] = one[: shared_length(one, other)]
        return Tokens(tuple(ids), min(shared_length(ids, self._preambles[prompt.preamble]), start), start)

    def _tokenize(self, messages: Sequence[Message], *, answering: bool, opening: str = "") -> list[int]:
        # Special-token text in a message is swapped for an unused character while the template's own
        # special tokens are picked out, and swapped back before the plain stretches are tokenized.
        content = "".join(message.content for message in messages)
        unused = (chr(code) for code in _PRIVATE_USE if chr(code) not in content)
        stand_ins: dict[str, str] = {}

        def hide(found: re.Match[str]) -> str:
            return stand_ins.setdefault(found[0], next(unused))

        hidden = [Message(role, self._special_text.sub(hide, text)) for role, text in messages]
        restore = {ord(stand_in): text for text, stand_in in stand_ins.items()}
        ids: list[int] = []
        for index, part in enumerate(
            self._special_text.split(self.render(hidden, answering=answering) + opening)
        ):
            if index % 2:
                ids.append(self._special[part])
            elif part:
                ids += self._llama.tokenize(part.translate(restore))
        if self._llama.adds_bos and ids[:1] != [self._llama.bos]:
            ids.insert(0, self._llama.bos)
        return ids


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """How many tokens the two begin with alike."""
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))

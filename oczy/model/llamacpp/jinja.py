"""Renders a conversation with a model's Jinja template, in an order that the template takes."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from jinja2 import TemplateError
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from oczy.core.errors import OczyError
from oczy.model.llamacpp.turns import GO_ON, Turn, arrangements

QUESTION: Turn = {"role": "user", "content": "Does this message reach the model"}
ANSWER: Turn = {"role": "assistant", "content": "It is an answer"}
_OPENER = 8  # characters at the end of a prompt, by which it is seen to ask for an answer


class Refused(OczyError):
    """The template cannot render this conversation."""


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Some templates print today's date, which would give every day its own prompts."""
        return date(2025, 1, 1).strftime(f)


class Renderer:
    def __init__(self, source: str, bos: str, eos: str) -> None:
        try:
            self._formatters = {
                answering: _Formatter(source, eos, bos, add_generation_prompt=answering)
                for answering in (False, True)
            }
        except TemplateError as error:
            raise OczyError(f"model.chat_template: not a Jinja template: {error}") from error
        self._no_tools: list[Any] | None = None
        try:
            asked = self.as_is([QUESTION], answering=True)
        except Refused:  # a template that is made for tools may loop over them unasked
            self._no_tools = []
            asked = self.as_is([QUESTION], answering=True)
        if QUESTION["content"] not in asked:
            raise OczyError(
                f"model.chat_template: {source[:40]!r} leaves the messages out; "
                "give the template's Jinja text, not its name or its path"
            )
        self.asking = after_question(asked)  # what closes the user's turn and opens the assistant's

    def as_is(self, turns: Sequence[Turn], tools: list[Any] | None = None, *, answering: bool) -> str:
        plain: list[Any] = [dict(turn) for turn in turns]
        try:
            formatter = self._formatters[answering]
            return formatter(messages=plain, tools=tools or self._no_tools, enable_thinking=False).prompt
        except (TemplateError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise Refused(f"model.chat_template: cannot render a conversation: {error}") from error

    def render(self, turns: Sequence[Turn], tools: list[Any] | None = None, *, answering: bool) -> str:
        """In the first arrangement that loses no message. Without tools, it may settle for less."""
        lossy, refusal = None, Refused("model.chat_template: it leaves out some of the messages")
        for arranged in arrangements(turns):
            try:
                text = self.as_is(arranged, tools, answering=answering)
                unasked = not text.rstrip().endswith(self.asking.rstrip()[-_OPENER:])
                if answering and unasked and arranged[-1]["role"] == "assistant":
                    text = self.as_is(arranged := [*arranged, GO_ON], tools, answering=True)
                if self._shows_all(text, arranged, tools, answering):
                    return text
                lossy = text if lossy is None else lossy
            except Refused as error:
                refusal = error
        if lossy is None or tools:
            raise refusal
        return lossy

    def _shows_all(self, text: str, turns: Sequence[Turn], tools: list[Any] | None, answering: bool) -> bool:
        """Templates may trim or quote a message, so marks are put in where its text is not found."""
        said = {at for at, turn in enumerate(turns) if "tool_calls" not in turn}
        if _has_all(text, (turns[at]["content"].strip() for at in sorted(said))):
            return True
        marked = [
            turn | {"content": f"message{at}mark"} if at in said else turn for at, turn in enumerate(turns)
        ]
        text = self.as_is(marked, tools, answering=answering)
        return _has_all(text, (marked[at]["content"] for at in sorted(said)))


def _has_all(text: str, parts: Iterable[str]) -> bool:
    """Quick where they are in order."""
    at = 0
    return all((at := text.find(part, at)) >= 0 or (at := text.find(part)) >= 0 for part in parts)


def after_question(text: str) -> str:
    return text.rpartition(QUESTION["content"])[2]

"""What a response, or a chunk of a streamed one, says. Servers differ, so nothing in it is taken as given."""

from typing import Any, NamedTuple

from oczy.core.errors import OczyError
from oczy.core.spoken import answer_in, text_in

FILTERED = "content_filter"


class Rejected(OczyError):
    """The server gives no answer to this request, and may to the next."""


class Choice(NamedTuple):
    text: str  # without the reasoning that has a field or a part of its own
    ending: str | None
    calls_tools: bool
    logprobs: tuple[float, ...]

    def answer(self, server: str) -> str:
        """Of a whole response."""
        if not (text := answer_in(self.text).strip()) and self.ending == "length":
            raise Rejected(
                f"{server}: the model used up its tokens before it answered, as reasoning does. "
                "Turn that off in upstream.options, or give it room: "
                """--set 'upstream.options={"max_tokens": 4096}'"""
            )
        return text


def first_choice(content: Any) -> Choice | None:
    choices = (each for each in _list(_at(content, "choices")) if isinstance(each, dict))
    if (choice := next((each for each in choices if not each.get("index")), None)) is None:
        return None
    message = choice.get("message") or choice.get("delta")
    ending = "error" if choice.get("error") or content.get("error") else choice.get("finish_reason")
    tokens = (_at(each, "logprob") for each in _list(_at(choice.get("logprobs"), "content")))
    calls = bool(_at(message, "tool_calls") or _at(message, "function_call"))
    return Choice(
        text_in(_at(message, "content") or _at(message, "refusal")),
        ending if ending and isinstance(ending, str) else None,
        calls,
        tuple(float(each) for each in tokens if isinstance(each, int | float)),
    )


def _at(content: Any, name: str) -> Any:
    return content.get(name) if isinstance(content, dict) else None


def _list(content: Any) -> list[Any]:
    return content if isinstance(content, list) else []

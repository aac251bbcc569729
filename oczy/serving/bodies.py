"""What clients send, checked as far as oczy itself reads it."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from oczy.agent.prompts import Frame
from oczy.core.errors import cause, place
from oczy.core.json_values import valid
from oczy.core.spoken import answer_in, is_tool_output, text_in
from oczy.core.turns import Exchange, Outcome
from oczy.model.calls import Message
from oczy.serving.chores import is_chore
from oczy.serving.errors import ApiError

LEARNING = "oczy"
MODELS = (LEARNING, "vanilla")
DEFAULT_USER = "default"
USER_CHARACTERS = 256

Json = dict[str, Any]
Text = Annotated[str, AfterValidator(valid)]
User = Annotated[Text, Field(max_length=USER_CHARACTERS)]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", allow_inf_nan=False)


class ChatMessage(Body):
    role: str
    content: Any = None

    @cached_property
    def speaker(self) -> str:
        """Its role, but that some agents send their tools' output as the user's."""
        return "tool" if self.role == "user" and is_tool_output(text_in(self.content)) else self.role


class Chat(Body):
    model: str
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    user: User | None = None
    safety_identifier: User | None = None  # which succeeds `user`
    metadata: Any = None

    @property
    def is_open(self) -> bool:
        """A client whose every request uses the user's own words says so, as a lesson set does."""
        return not (isinstance(self.metadata, dict) and self.metadata.get("task") == "meaning")

    @property
    def owner(self) -> str:
        return self.user or self.safety_identifier or DEFAULT_USER

    @cached_property
    def spoken(self) -> list[Message]:
        """What the user and the assistant said, without instructions, reasoning or tools' output."""
        said = (each for each in self.messages if each.speaker in ("user", "assistant"))
        return [
            Message("user", joined(*(text_in(each.content) for each in run)))
            if role == "user"
            else Message("assistant", joined(*(answer_in(text_in(each.content)) for each in run)))
            for role, run in groupby(said, key=lambda each: each.role)
        ]

    @property
    def request(self) -> str:
        return next((each.content for each in reversed(self.spoken) if each.role == "user"), "")

    @property
    def request_at(self) -> int | None:
        """The place of the user's last message."""
        return max((at for at, each in enumerate(self.messages) if each.speaker == "user"), default=None)

    @property
    def answer_so_far(self) -> str | None:
        """If the request only brings the results of tool calls, or asks to go on."""
        return self.spoken[-1].content if self.spoken and self.spoken[-1].role == "assistant" else None

    def whole_answer(self, text: str) -> str:
        """As `spoken` will find it in a later history."""
        so_far = self.answer_so_far or ""
        return (
            answer_in(so_far + text)
            if self.messages[-1].role == "assistant"
            else joined(so_far, answer_in(text))
        )

    @cached_property
    def seems_a_chore(self) -> bool:
        system = joined(*(text_in(it.content) for it in self.messages if it.role in ("system", "developer")))
        return is_chore(system if len(self.spoken) == 1 else "", self.request)

    def exchanges(self) -> Iterator[tuple[int, Exchange]]:
        """Every earlier answer between a request and a reply, with the reply's place in `spoken`."""
        spoken = self.spoken
        for at, (request, answer, reply) in enumerate(zip(spoken, spoken[1:], spoken[2:], strict=False), 2):
            if answer.role == "assistant":
                yield at, Exchange(request.content, answer.content, reply.content)


class Feedback(Body):
    id: Text
    outcome: Outcome


class NewNote(Body):
    model_config = ConfigDict(extra="forbid")  # a mistyped "shared" must not file it under another owner

    note: Annotated[Text, Field(pattern=r"\S")]
    request: Text | None = None
    standing: bool | None = None
    user: User | None = None
    shared: bool | None = None


B = TypeVar("B", bound=Body)


def json_object(data: bytes) -> Json:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"the body is not JSON: {error}") from error
    if not isinstance(content, dict):
        raise ApiError(400, "the body should be a JSON object")
    return content


def parse(kind: type[B], content: Json) -> B:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        param = place(problem["loc"])
        raise ApiError(400, f"{param}: {cause(problem)}", param=param) from error


def joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def framed(messages: list[Json], at: int | None, frame: Frame) -> list[Json]:
    """With the notes around the text of the message `at` that place, and all else as the client sent it."""
    if at is None or not any(frame):
        return messages
    content = messages[at].get("content")
    if isinstance(content, list):
        before, after = ([{"type": "text", "text": each.strip()}] if each else [] for each in frame)
        content = [*before, *content, *after]
    else:
        content = frame.around(content) if isinstance(content, str) else content
    return [*messages[:at], messages[at] | {"content": content}, *messages[at + 1 :]]

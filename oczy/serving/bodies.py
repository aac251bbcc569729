"""What clients send, checked. A field that would change the answer is followed or refused."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from oczy.core.errors import cause, place
from oczy.core.turns import Exchange, Outcome
from oczy.ingest.records import valid
from oczy.model.calls import Message
from oczy.serving.errors import ApiError

LEARNING = "oczy"
MODELS = (LEARNING, "vanilla")
DEFAULT_USER = "default"
_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "user",
    "function": "user",
}
# For each field, the values that ask for nothing.
_UNSUPPORTED: dict[str, tuple[str, list[Any]]] = {
    "n": ("more than one choice", [1]),
    "tool_choice": ("a forced tool call", ["auto", "none"]),
    "function_call": ("a forced function call", ["auto", "none"]),
    "response_format": ("structured output", [{"type": "text"}]),
    "logprobs": ("returning log-probabilities", [False]),
    "top_logprobs": ("returning log-probabilities", [0]),
    "logit_bias": ("a logit bias", [{}]),
    "modalities": ("output other than text", [["text"]]),
    "audio": ("audio", []),
    "web_search_options": ("web search", []),
}


def _text_of(content: Any) -> Any:
    return "\n".join(map(_part_text, content)) if isinstance(content, list) else content


def _part_text(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind not in ("text", "refusal"):
        raise ValueError(f"only text parts are supported, and this has one of type {kind!r:.40}")
    if not isinstance(part.get(kind), str):
        raise ValueError(f"a {kind} part needs a string as its '{kind}'")
    return str(part[kind])


Text = Annotated[str, AfterValidator(valid)]
Tokens = Annotated[int, Field(ge=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", allow_inf_nan=False)


class ChatMessage(Body):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[Text | None, BeforeValidator(_text_of)] = None


class StreamOptions(Body):
    include_usage: bool | None = None


class Chat(Body):
    model: str
    messages: Annotated[list[ChatMessage], Field(min_length=1)]
    user: Annotated[Text, Field(max_length=256)] | None = None
    safety_identifier: Annotated[Text, Field(max_length=256)] | None = None  # which succeeds `user`
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    stop: Annotated[
        Annotated[list[Text], Field(max_length=4)] | None,
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    ] = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    seed: int | None = None
    metadata: Any = None

    @property
    def is_open(self) -> bool:
        """A client whose every request uses the user's own words says so, as a lesson set does."""
        return not (isinstance(self.metadata, dict) and self.metadata.get("task") == "meaning")

    @property
    def owner(self) -> str:
        return self.user or self.safety_identifier or DEFAULT_USER

    @property
    def conversation(self) -> list[Message]:
        """For the model. Neighbours of one role are joined, as many templates demand."""
        return _joined([(_ROLES[each.role], each.content) for each in self.messages])

    @property
    def spoken(self) -> list[Message]:
        """What the user and the assistant said, without instructions or tools' output."""
        said = (each for each in self.messages if each.role in ("user", "assistant"))
        return _joined([(_ROLES[each.role], each.content) for each in said])

    @property
    def request(self) -> str:
        return next((each.content for each in reversed(self.spoken) if each.role == "user"), "")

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
    user: Annotated[Text, Field(max_length=256)] | None = None
    shared: bool | None = None


B = TypeVar("B", bound=Body)


def parse(kind: type[B], data: bytes) -> B:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"the body is not JSON: {error}") from error
    if not isinstance(content, dict):
        raise ApiError(400, "the body should be a JSON object")
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        param = place(problem["loc"])
        raise ApiError(400, f"{param}: {cause(problem)}", param=param) from error


def parse_chat(data: bytes) -> Chat:
    chat = parse(Chat, data)
    require_model(chat.model)
    for name, (what, harmless) in _UNSUPPORTED.items():
        if (chat.model_extra or {}).get(name) not in [None, *harmless]:
            raise ApiError(400, f"{name}: {what} is not supported", param=name, code="unsupported_parameter")
    for number, message in enumerate(chat.messages):
        if message.content is None and message.role != "assistant":
            param = f"messages[{number}].content"
            raise ApiError(400, f"{param}: is missing", param=param)
    return chat


def require_model(name: str) -> None:
    if name not in MODELS:
        message = f"there is no model {name!r:.80}; choose from {', '.join(MODELS)}"
        raise ApiError(404, message, param="model", code="model_not_found")


def _joined(said: list[tuple[Literal["system", "user", "assistant"], str | None]]) -> list[Message]:
    return [
        Message(role, "\n\n".join(text for _, text in same if text))
        for role, same in groupby(said, key=lambda each: each[0])
    ]

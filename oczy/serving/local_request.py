"""A chat request as a local model takes it. A field that would change the answer is followed or refused."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from oczy.agent.prompts import Frame
from oczy.core.spoken import text_in
from oczy.model.dialogue import Dialogue, DialogueMessage, Role, Schema, Tool, ToolCall
from oczy.model.seams import Sampling
from oczy.serving.bodies import Body, Json, Text, parse
from oczy.serving.errors import ApiError

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
# For each field, the values that ask for nothing.
_UNSUPPORTED: dict[str, tuple[str, list[Any]]] = {
    "n": ("more than one choice", [1]),
    "function_call": ("a forced function call (use tools and tool_choice)", ["auto", "none"]),
    "logprobs": ("returning log-probabilities", [False]),
    "top_logprobs": ("returning log-probabilities", [0]),
    "logit_bias": ("a logit bias", [{}]),
    "modalities": ("output other than text", [["text"]]),
    "audio": ("audio", []),
    "web_search_options": ("web search", []),
}

Tokens = Annotated[int, Field(ge=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Name = Annotated[Text, Field(min_length=1)]


def _only_text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind not in ("text", "refusal"):
            raise ValueError(f"only text parts are supported, and this has one of type {kind!r:.40}")
        if not isinstance(part.get(kind), str):
            raise ValueError(f"a {kind} part needs a string as its '{kind}'")
    return text_in(content)


def _only_functions(tools: Any) -> Any:
    """A tool of another type is never called, which a model may always choose. A function may be flat."""
    if not isinstance(tools, list):
        return tools
    kept = (it for it in tools if not isinstance(it, dict) or it.get("type", "function") == "function")
    return [{"function": it} | it if isinstance(it, dict) and "name" in it else it for it in kept]


class _Called(Body):
    name: Name
    arguments: Annotated[
        Text, BeforeValidator(lambda it: it if isinstance(it, str) else json.dumps(it or {}))
    ] = "{}"


class _Call(Body):
    id: Text | None = None
    function: _Called


class _Message(Body):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[Text | None, BeforeValidator(_only_text)] = None
    tool_calls: Annotated[list[_Call] | None, BeforeValidator(_only_functions)] = None
    tool_call_id: Text | None = None

    @property
    def said(self) -> DialogueMessage:
        calls = (
            ToolCall(it.id or "", it.function.name, it.function.arguments) for it in self.tool_calls or ()
        )
        return DialogueMessage(_ROLES[self.role], self.content or "", tuple(calls), self.tool_call_id)


class _Function(Body):
    name: Name
    description: Text | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _Tool(Body):
    function: _Function


class _JsonSchema(Body):
    content: Json | None = Field(None, alias="schema")


class _Format(Body):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None


class _StreamOptions(Body):
    include_usage: bool | None = None


class LocalRequest(Body):
    messages: list[_Message]
    tools: Annotated[list[_Tool] | None, BeforeValidator(_only_functions)] = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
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

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(include=set(Sampling._fields), exclude_none=True))

    def dialogue(self, frame: Frame = Frame(), at: int | None = None) -> Dialogue:
        """With the notes around the message `at` that place."""
        said = [each.said for each in self.messages]
        if at is not None:
            said[at] = said[at]._replace(content=frame.around(said[at].content))
        parallel = self.parallel_tool_calls is not False
        return self._choosing(
            Dialogue(tuple(said), self._tools, parallel_calls=parallel, schema=self._schema)
        )

    @property
    def _tools(self) -> tuple[Tool, ...]:
        functions = {each.function.name: each.function for each in self.tools or ()}.values()
        return tuple(
            Tool(it.name, it.description or "", it.parameters or {}, bool(it.strict)) for it in functions
        )

    @property
    def _schema(self) -> Schema | None:
        asked = self.response_format
        if asked is None or asked.type == "text":
            return None
        if asked.type == "json_schema" and asked.json_schema is None:
            raise ApiError(400, "response_format.json_schema: is missing", param="response_format")
        return (asked.json_schema and asked.json_schema.content) or {"type": "object"}

    def _choosing(self, dialogue: Dialogue) -> Dialogue:
        names = [each.name for each in dialogue.tools]
        match self.tool_choice:
            case None | "auto":
                return dialogue
            case "none":
                return dialogue._replace(tool_choice="none")
            case "required" if names:
                return dialogue._replace(tool_choice="required")
            case {"function": {"name": name}} if name in names:
                return dialogue._replace(tool_choice="required", only_tool=name)
            case "required" | {"function": {"name": _}}:
                cause = "forces a call, and tools has no such tool"
            case _:
                cause = "should be 'none', 'auto', 'required' or a named function"
        raise ApiError(400, f"tool_choice: {cause}", param="tool_choice")


def parse_local(content: Json) -> LocalRequest:
    asked = parse(LocalRequest, content)
    for name, (what, harmless) in _UNSUPPORTED.items():
        if content.get(name) not in [None, *harmless]:
            message = f"{name}: {what} is not supported by a local model"
            raise ApiError(400, message, param=name, code="unsupported_parameter")
    for number, said in enumerate(asked.messages):
        if said.content is None and said.role != "assistant":
            param = f"messages[{number}].content"
            raise ApiError(400, f"{param}: is missing", param=param)
    return asked

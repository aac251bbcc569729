"""What a client asks a writer to continue: messages, with tools and their calls, and the answer's form."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Schema = Mapping[str, Any]  # JSON Schema
Role = Literal["system", "user", "assistant", "tool"]
ToolChoice = Literal["none", "auto", "required"]


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Schema
    strict: bool = True  # or else the arguments may depart from a schema that cannot be held


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON, unless a client's history has something else


class DialogueMessage(NamedTuple):
    role: Role
    content: str
    calls: tuple[ToolCall, ...] = ()  # of the assistant
    call_id: str | None = None  # that a tool answers


class Dialogue(NamedTuple):
    """The messages are in the client's order, which may be any that OpenAI's API takes."""

    messages: tuple[DialogueMessage, ...]
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = "auto"
    only_tool: str | None = None  # with "required": the one to call
    parallel_calls: bool = True
    schema: Schema | None = None  # of an answer that is no call; without one it is free text

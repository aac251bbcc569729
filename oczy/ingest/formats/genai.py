"""What a span's attributes and events say, in GenAI's conventions, OpenInference's or a vendor's."""

from collections.abc import Mapping, Sequence
from typing import Any

from oczy.ingest.assembly.times import spelled
from oczy.ingest.formats.calls import session_in
from oczy.ingest.formats.steps import step
from oczy.ingest.nested import as_object, first, nested, unflattened, unquoted
from oczy.ingest.records import as_id
from oczy.ingest.shapes import Call, Span, When
from oczy.ingest.speech.messages import parts_in

Attributes = Mapping[str, Any]
_SENT = (
    "gen_ai.input.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "llm.prompts",
    "ai.prompt.messages",
    "gcp.vertex.agent.llm_request",
)
_RECEIVED = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "llm.completions",
    "gcp.vertex.agent.llm_response",
)
_INPUTS = ("input.value", "langfuse.trace.input", "langfuse.observation.input", "traceloop.entity.input")
_OUTPUTS = (*(name.replace("input", "output") for name in _INPUTS), "ai.response.text")
_KINDS = (
    "openinference.span.kind",
    "langfuse.observation.type",
    "traceloop.span.kind",
    "gen_ai.operation.name",
)
_MODEL = {"llm", "generation", "chat", "text_completion", "generate_content", "completion"}
_OUTER = {"", "chain", "agent", "span", "workflow", "invoke_agent", "invoke_workflow"}
_PROPERTIES = "traceloop.association.properties"
_CONVERSATIONS = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "conversation.id",
    "session_id",
    "gcp.vertex.agent.session_id",
)
_USERS = ("user.id", "langfuse.user.id", "enduser.id", f"{_PROPERTIES}.user_id")
_MODELS = (
    "gen_ai.response.model",
    "gen_ai.request.model",
    "llm.model_name",
    "langfuse.observation.model.name",
)


def span_of(
    trace_id: str,
    span_id: str | None,
    start: Any,
    end: Any,
    attributes: Attributes,
    events: Sequence[tuple[str, Attributes]],
) -> Span:
    def named(*names: str) -> Any:
        return first(*map(attributes.get, names))

    sent, received = _from_events(events)
    for source in (attributes, *(body for _, body in events)):
        sent, received = (
            sent or _listed(source, _SENT, "user"),
            received or _listed(source, _RECEIVED, "assistant"),
        )
    kind = str(named(*_KINDS) or "").lower()
    is_model = kind in _MODEL or (
        kind not in _OUTER - {""}
        and bool(sent or received)
        and "embed" not in f"{kind}{named('llm.request.type')}"
    )
    user = as_id(named(*_USERS))
    metadata = (unflattened(attributes, name) for name in (_PROPERTIES, "metadata", "ai.telemetry.metadata"))
    extra = {"model": named(*_MODELS), "service": named("service.name"), "user": user}
    call = Call(
        as_id(named(*_CONVERSATIONS)) or session_in(*metadata),
        (),
        (),
        When(start, column="start_time"),
        extra | {"trace_id": trace_id, "start_time": spelled(start)},
        user=user,
    )
    if not (is_model or kind in _OUTER):
        return Span(trace_id, call)
    if sent and isinstance(sent, list) and (prompt := named("gen_ai.system_instructions")):
        sent = [{"role": "system", "content": prompt}, *sent]
    given, returned = sent or unquoted(named(*_INPUTS)), received or named(*_OUTPUTS)
    return step(trace_id, call, given, returned, is_model=is_model, id=span_id, end=end)


def _listed(attributes: Attributes, names: Sequence[str], role: str) -> Any:
    found = first(*(unflattened(attributes, name) for name in names))
    if not isinstance(found, list):
        return found if isinstance(found, str) or "name" not in (found or {}) else None  # a template's name
    messages = [_message(each, role) for each in found]
    # Several answers are choices, of which the client shows the first, unless they are an agent's steps.
    are_choices = role == "assistant" and all(
        str(each.get("finish_reason")) in ("stop", "length") for each in messages
    )
    return messages[:1] if are_choices else messages


def _message(value: Any, role: str) -> dict[str, Any]:
    message = as_object(value) or {"content": value}
    if isinstance(message.get("message"), dict):
        message = message | message["message"] | {"message": None}
    elif any(key.startswith("message.") for key in message):  # as Phoenix's tables have them
        message = as_object(unflattened(message, "message"))
    return message | {"role": message.get("role") or role, "content": parts_in(message.get("content"))}


def _from_events(events: Sequence[tuple[str, Attributes]]) -> tuple[Any, Any]:
    """One event a message, named as gen_ai.user.message is, and gen_ai.choice for the answer."""
    sent, received = [], []
    for name, attributes in events:
        body = as_object(attributes.get("gen_ai.event.content")) or attributes  # Azure's
        if name == "gen_ai.choice" and str(body.get("index", 0)) == "0":
            inner = first(unflattened(body, "message"), body.get("content"))
            received.append(_in_event(inner if isinstance(inner, dict) else {"content": inner}, "assistant"))
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            sent.append(_in_event(body, name.split(".")[1]))
    return sent, received


def _in_event(body: Attributes, role: str) -> dict[str, Any]:
    content = nested(body.get("content"))
    is_parts = isinstance(content, list) and all(isinstance(each, dict) for each in content)
    return {
        "role": role,
        "content": content if is_parts else body.get("content"),
        "tool_calls": body.get("tool_calls"),
    }

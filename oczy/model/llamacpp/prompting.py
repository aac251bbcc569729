"""Turns a client's dialogue into a prompt, and into the form that the answer must have."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from oczy.core.errors import OczyError
from oczy.model.dialogue import Dialogue, Schema
from oczy.model.llamacpp.answer import Form
from oczy.model.llamacpp.call_formats import (
    LISTED,
    TAGGED,
    CallFormat,
    call_turn,
    native_formats,
    tool_turn,
)
from oczy.model.llamacpp.grammar.rules import Choice, Node, Unsupported
from oczy.model.llamacpp.grammar.schemas import MOST_OPTIONS, Compiler
from oczy.model.llamacpp.jinja import Refused
from oczy.model.llamacpp.template import ChatTemplate
from oczy.model.llamacpp.thinking import CHANNEL, THINK, left_open
from oczy.model.llamacpp.tokenizer import Hider
from oczy.model.llamacpp.turns import Turn, joined
from oczy.model.seams import BadSchema

_NO_PARAMETERS: dict[str, Any] = {"type": "object", "properties": {}}
_DESCRIPTION = """You can call functions. Given a question, make the function calls that it needs. \
If none of the functions fits, or their results are already given, answer in plain text.

You have access to the following tools:
<tools>{tools}</tools>

A call must have exactly this format, with no other text:
{example}"""
# Without this, small models make the same call again.
_AFTER_RESULTS = "\n\nIf that is enough, tell me the answer in a plain sentence, without a function call."


class Prompter:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._common = (TAGGED, LISTED) if "<tool_call>" in template.source else (LISTED, TAGGED)
        # Markup that is not known to hold reasoning or calls is put in the prompt, so that it cannot leak.
        known = [CHANNEL, *(it.closes for it in template.thoughts if CHANNEL not in it.opens)]
        self._lead = "" if any(tag in template.lead for tag in known) else template.lead

    @cached_property
    def _native(self) -> tuple[CallFormat, ...]:
        return () if self._lead else native_formats(self._template)

    def prepare(self, dialogue: Dialogue) -> tuple[list[int], Form]:
        arguments, answer = _grammars(dialogue)
        try:
            hider = Hider(self._template.tokenizer, json.dumps(dialogue, ensure_ascii=False))
            text, formats = self._render(dialogue, hider)
        except RecursionError as error:
            raise OczyError("the tools or their calls are nested too deeply") from error
        text += self._lead if text.endswith(self._template.renderer.asking) else ""
        thoughts, names = self._template.thoughts, list(arguments) or [tool.name for tool in dialogue.tools]
        calls = (each.grammar(arguments, parallel=dialogue.parallel_calls) for each in formats)
        must_call = bool(arguments) and dialogue.tool_choice == "required"
        form = Form(
            thoughts=thoughts if must_call or answer else (*thoughts, THINK),
            thinking=left_open(text, thoughts),
            formats=formats,
            names=names,
            calls=Choice(*calls) if arguments else None,
            must_call=must_call,
            text=answer,
        )
        return self._template.tokenizer.tokenize(text, hider.hidden), form

    def _render(self, dialogue: Dialogue, hider: Hider) -> tuple[str, tuple[CallFormat, ...]]:
        """The prompt, and the formats of the calls that the model may write after it."""
        render, turns = self._template.renderer.render, self._turns(dialogue, hider)
        if not dialogue.tools or dialogue.tool_choice == "none":
            formats = (*self._native, *self._common) if dialogue.tools else ()
            return render(_as_text(turns, self._common[0]), answering=True), formats
        tools = [
            hider.hide(tool_turn(it.name, it.description, {**_NO_PARAMETERS, **it.parameters}))
            for it in dialogue.tools
        ]
        for own in self._native[:1]:
            history = _with_objects(turns, hider)
            for each in (history if own.between else list(_one_by_one(history)), _as_text(turns, own)):
                with suppress(Refused):
                    return render(each, tools, answering=True), self._native
        example = self._common[0].write([("function_name", '{"parameter_name": "value"}')])
        described = _DESCRIPTION.format(tools=json.dumps(tools, ensure_ascii=False), example=example)
        turns.insert(int(turns[0]["role"] == "system"), {"role": "system", "content": described})
        return render(_as_text(turns, self._common[0]), answering=True), self._common

    def _turns(self, dialogue: Dialogue, hider: Hider) -> list[Turn]:
        """Calls are numbered anew. A result that answers none of them is the user's text."""
        turns, known, count = [], {}, 0
        for role, content, calls, answered in dialogue.messages:
            turn = self._template.hide(hider, "user" if role == "tool" else role, content)
            for call in calls:
                made = call_turn(count := count + 1, hider.hide(call.name), hider.hide(call.arguments))
                turn.setdefault("tool_calls", []).append(made)
                known[call.id] = {
                    "role": "tool",
                    "tool_call_id": made["id"],
                    "name": made["function"]["name"],
                }
            turns.append(turn | known.get(answered or "", {}) if role == "tool" else turn)
        return joined(turns)


def _grammars(dialogue: Dialogue) -> tuple[dict[str, Node], Node | None]:
    """Of the arguments of each tool that may be called, and of an answer that is no call."""
    compiler, arguments = Compiler(), {}
    tools = [
        it
        for it in dialogue.tools
        if dialogue.only_tool in (None, it.name) and dialogue.tool_choice != "none"
    ]
    if len(tools) > MOST_OPTIONS:
        raise BadSchema("tools", f"there are over {MOST_OPTIONS} tools")
    if dialogue.tool_choice == "required" and not tools:
        raise BadSchema(
            "tools", f"a call is required, but there is no tool {dialogue.only_tool or 'to call'}"
        )
    for name, _, parameters, strict in tools:
        try:
            if not name or not name.isprintable() or name != name.strip() or name in arguments:
                raise Unsupported("its name must be printable, and no other tool's")
            arguments[name] = _arguments(compiler, parameters or _NO_PARAMETERS, strict)
        except Unsupported as error:
            raise BadSchema("tools", f"the tool {name!r:.80}: {error}") from error
    try:
        return arguments, None if dialogue.schema is None else compiler.compile(dialogue.schema)
    except Unsupported as error:
        raise BadSchema("response_format", f"the response format's schema: {error}") from error


def _arguments(compiler: Compiler, parameters: Schema, strict: bool) -> Node:
    """A client's tools are seldom its user's own, and one odd schema must not stop every chat."""
    try:
        return compiler.compile(parameters, only_object=True)
    except Unsupported:
        if strict:
            raise
    names = dict.fromkeys(
        declared if isinstance(declared := parameters.get("properties"), dict) else (), True
    )
    needed = required if isinstance(required := parameters.get("required"), list) else []
    return compiler.compile(
        {"properties": names, "required": [it for it in names if it in needed]}, only_object=True
    )


def _with_objects(turns: Sequence[Turn], hider: Hider) -> list[Turn]:
    def parsed(call: dict[str, Any]) -> dict[str, Any]:
        text = call["function"]["arguments"]
        try:
            value = json.loads(text or "{}")
        except ValueError:
            value = text
        # JSON's escapes may have spelled markup.
        arguments = hider.hide(value if isinstance(value, dict) else {"input": value})
        return call | {"function": call["function"] | {"arguments": arguments}}

    return [
        it | {"tool_calls": list(map(parsed, it["tool_calls"]))} if "tool_calls" in it else it for it in turns
    ]


def _one_by_one(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Each call in a turn of its own, with its results after it."""
    results: dict[str, list[Turn]] = {}
    for turn in turns:
        if turn["role"] == "tool":
            results.setdefault(turn["tool_call_id"], []).append(turn)
    for turn in turns:
        for at, call in enumerate(turn.get("tool_calls", ())):
            yield turn | {"content": "" if at else turn["content"], "tool_calls": [call]}
            yield from results.get(call["id"], ())
        if turn["role"] != "tool" and "tool_calls" not in turn:
            yield turn


def _as_text(turns: Sequence[Turn], form: CallFormat) -> list[Turn]:
    """Calls and results within plain messages, for a template that has no place for them."""
    plain = []
    for at, turn in enumerate(turns):
        role, content = turn["role"], turn["content"]
        if role == "tool":
            role, content = "user", f"The tool {turn['name']} returned:\n{content}"
            content += _AFTER_RESULTS * all(it["role"] == "assistant" for it in turns[at + 1 : at + 2])
        if calls := [it["function"] for it in turn.get("tool_calls", ())]:
            written = form.write([(it["name"], it["arguments"] or "{}") for it in calls])
            content = f"{content}\n{written}" if content else written
        plain.append({"role": role, "content": content})
    return joined(plain)

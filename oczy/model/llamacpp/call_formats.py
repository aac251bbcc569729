"""How a model writes tool calls: learned from what its template makes of a sample, or else a common form."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_letters, digits
from typing import Any, NamedTuple

from oczy.model.dialogue import ToolCall
from oczy.model.llamacpp.grammar.rules import DIGIT, SPACE, Choice, Node, Option, Repeat
from oczy.model.llamacpp.jinja import ANSWER, QUESTION, Refused, after_question
from oczy.model.llamacpp.template import ChatTemplate
from oczy.model.llamacpp.thinking import CHANNEL
from oczy.model.llamacpp.tokenizer import any_of

_ID = re.compile(r"call\d{5}")
_VARYING = re.compile(rf'(\s+|{_ID.pattern}|(?<=[:"])\d+)')  # white space, a call's id, its number
_TAG = re.compile(r"<[^<>]+>|\[[A-Z_]+\]")
_ID_CHARACTERS = frozenset((ascii_letters + digits).encode())
_NAMES = "first_sample_tool", "second_sample_tool"
_ARGUMENTS = {"sample_key": "sample value"}
_SAMPLE = re.compile(rf'({"|".join(_NAMES)})|\{{\s*"sample_key":\s*"sample value"\s*\}}')


def call_id(number: int) -> str:
    """For prompts. Mistral's templates take only nine letters and digits."""
    return f"call{number % 100_000:05}"


class CallFormat(NamedTuple):
    """Calls are written as: start NAME middle ARGUMENTS (between NAME middle ARGUMENTS)* end."""

    start: str
    middle: str
    end: str
    between: str | None = None  # None if there is one call at a time

    def triggers(self, names: Sequence[str]) -> list[str]:
        """Text by which an answer is seen to be a call. Bare JSON is one only if it names a tool."""
        if tag := _TAG.match(self.start):
            return [self.start if tag[0] == CHANNEL else tag[0]]
        if self.start[0] in "{[":
            return [self.start + _escaped(name) + self.middle[:1] for name in names]
        return [self.start]

    def grammar(self, arguments: Mapping[str, Node], *, parallel: bool) -> Option:
        middle = _nodes(self.middle)
        call = Choice(*((_escaped(name).encode(), *middle, each) for name, each in arguments.items()))
        more = (
            [Repeat(Choice((*_nodes(self.between), call)))] if parallel and self.between is not None else []
        )
        return *_nodes(self.start), call, *more, *_nodes(self.end)

    def read(self, text: str, names: Sequence[str]) -> Iterator[ToolCall]:
        """The whole calls in text that the grammar allowed."""
        spelled = {_escaped(name): name for name in names}
        named = rf"{any_of(spelled).pattern}{_pattern(self.middle)}(?=\{{)"
        lead: str | None = self.start
        at = 0
        while lead is not None and (found := re.compile(_pattern(lead) + named).match(text, at)):
            try:
                at = json.JSONDecoder().raw_decode(text, found.end())[1]
            except ValueError:  # it was cut short
                return
            yield ToolCall(f"call_{secrets.token_hex(12)}", spelled[found[1]], text[found.end() : at])
            lead = self.between

    def write(self, calls: Sequence[tuple[str, str]]) -> str:
        """From each one's name and arguments."""
        each = [_escaped(name) + self.middle + arguments for name, arguments in calls]
        between = f"{self.end}\n{self.start}" if self.between is None else self.between
        return self.start + between.join(each) + self.end


_NAMED, _THEN = '{"name": "', '", "arguments": '
LISTED = CallFormat(
    f"<tool_call>[{_NAMED}", _THEN, "}]</tool_call>", f"}}, {_NAMED}"
)  # as SmolLM2 learned it
TAGGED = CallFormat(
    f"<tool_call>\n{_NAMED}", _THEN, "}\n</tool_call>", f"}}\n</tool_call>\n<tool_call>\n{_NAMED}"
)
# These models write the recipient after the channel, though their templates put it before.
_HARMONY = CallFormat(f"{CHANNEL}commentary to=functions.", " <|constrain|>json<|message|>", "")


def tool_turn(name: str, description: str, parameters: Any) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def call_turn(number: int, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id(number), "type": "function", "function": {"name": name, "arguments": arguments}}


def native_formats(template: ChatTemplate) -> tuple[CallFormat, ...]:
    """The template's own first. Empty unless it shows the tools, and writes a call's arguments as JSON."""
    calls = [call_turn(number, name, _ARGUMENTS) for number, name in enumerate(_NAMES)]
    one, two = (_around_calls(template, calls[:count]) for count in (1, 2))
    ends_turn = template.tokenizer.turn_ends.search
    if not one or not one[0] or ends_turn(one[0] + one[1]):
        return ()
    own = CallFormat(one[0], one[1], one[2], two[2] if two and not ends_turn(two[2]) else None)
    return (own, _HARMONY) if CHANNEL in own.middle else (own,)


def _around_calls(template: ChatTemplate, calls: list[dict[str, Any]]) -> list[str] | None:
    """What the model writes before, between and after these calls' names and arguments."""
    parameters = {"type": "object", "properties": {"sample_key": {"type": "string", "description": "Any"}}}
    tools = [tool_turn(name, "A sample", parameters | {"required": ["sample_key"]}) for name in _NAMES]
    render = template.renderer.render
    try:
        prompt = render([QUESTION], tools, answering=True)
        called = render([QUESTION, ANSWER | {"content": "", "tool_calls": calls}], tools, answering=False)
        closing = render([QUESTION, ANSWER], tools, answering=False).rpartition(ANSWER["content"])[2].strip()
    except Refused:
        return None
    thoughts = any_of(
        tag for it in template.thoughts if CHANNEL not in it.opens for tag in (it.opens, it.closes)
    )
    asking, written = (thoughts.sub("", after_question(text)).strip() for text in (prompt, called))
    parts = _SAMPLE.split(written.removeprefix(asking))
    expected = [each for call in calls for each in (call["function"]["name"], None)]
    if _NAMES[1] not in prompt or not written.startswith(asking) or parts[1::2] != expected:
        return None
    end = template.tokenizer.turn_ends.split(parts[-1].removesuffix(closing))[0]
    return [parts[0].lstrip(), *parts[2:-1:2], end.rstrip()]


def _escaped(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)[1:-1]


def _parts(markup: str) -> Iterator[tuple[Node, str]]:
    """As grammar and as regular expression. A space may follow a tag: SentencePiece puts one there."""
    tag = _TAG.match(markup)
    if tag and not markup[tag.end() : tag.end() + 1].isspace():
        yield Choice((tag[0].encode(),), (tag[0].encode(), b" ")), f"{re.escape(tag[0])} ?"
        markup = markup[tag.end() :]
    for index, part in enumerate(_VARYING.split(markup)):
        if not index % 2:
            yield part.encode(), re.escape(part)
        elif part.isspace():
            yield Choice((SPACE,), (part.encode(),)), r"\s*"
        elif part.isdigit():
            yield Repeat(DIGIT, 1, 4), r"\d+"
        else:
            yield Repeat(_ID_CHARACTERS, 9, 9), r"\w{9}"


def _nodes(markup: str) -> Option:
    return tuple(node for node, _ in _parts(markup))


def _pattern(markup: str) -> str:
    return "".join(pattern for _, pattern in _parts(markup))

"""Tool calls and response formats: on templates with the traits of real ones, and on the real small model."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from jsonschema import validate
from tiny_models import Scripted, chatml, dialogue, request, tiny, together
from transformers.utils.chat_template_utils import render_jinja_template

from oczy.core.cores import usable_cores
from oczy.model.dialogue import DialogueMessage, Tool, ToolCall
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.streamer import LocalStreamer
from oczy.model.llamacpp.template import ChatTemplate
from oczy.model.seams import BadSchema, Sampling

PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "unit": {"enum": ["C", "F"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = Tool("weather", "The weather in a city", PLACE), Tool("now", "The time", {})
CALLS = [("weather", '{"city": "Oslo"}'), ("now", "{}")]


def template(calls, refuses="false"):
    """`calls` writes those of the message `m`."""
    return (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}"
        "{% if "
        + refuses
        + " %}{{ raise_exception('no') }}{% endif %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% for c in m.tool_calls %}{% set name, given = c.function.name, c.function.arguments | tojson %}"
        + calls
        + "{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


TAGS = template('<tool_call>\n{"name": "{{ name }}", "arguments": {{ given }}}\n</tool_call>')
BARE = template('{"name": "{{ name }}", "parameters": {{ given }}}', "m.tool_calls | length > 1")
MARKED = template(
    "[TOOL_CALLS]{{ name }}[ARGS]{{ given }}",
    "m.role == 'user' and loop.previtem and loop.previtem.role == 'tool'",
)
NUMBERED = template(
    '{{ "[TOOL_CALLS][" if loop.first else ", " }}{"name": "{{ name }}", "arguments": {{ given }}, '
    '"id": "{{ c.id }}"}{{ "]" if loop.last }}',
    "m.role == 'tool' and m.tool_call_id | length != 9",
)
CHANNELS = template(
    "{# <|channel|>final #} to=functions.{{ name }}<|channel|>commentary<|message|>{{ given }}"
)
NOT_JSON = template("<call {{ name }}>{% for key in c.function.arguments %}<{{ key }}>{% endfor %}")
LISTED = '<tool_call>[{"name": "weather", "arguments": {"city": "Oslo"}}, '
LISTED += '{"name": "now", "arguments": {}}]</tool_call>'
TAGGED = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
SCRIPTS = {
    "tags": (TAGS, TAGGED + '<tool_call>\n{"name":"now","arguments":{}}\n</tool_call>', 2),
    "bare": (BARE, '{"name": "weather", "parameters": {"city": "Oslo"}}', 1),
    "marked": (MARKED, '[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}[TOOL_CALLS]now[ARGS]{}', 2),
    "numbered": (
        NUMBERED,
        '[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]',
        1,
    ),
    "channels": (
        CHANNELS,
        '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}',
        1,
    ),
    "not json": (NOT_JSON, TAGGED, 1),
    "no tools": (chatml(), LISTED, 2),
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with tiny(tmp_path_factory.mktemp("tiny")) as opened:
        yield opened


def asking(*said, **fields):
    return dialogue(*said or ["user: What is the weather in Oslo?"], **{"tools": TOOLS} | fields)


def called(piece):
    return [(it.name, it.arguments) for it in piece.calls]


def history(result="Rain", arguments=CALLS[0][1]):
    calls = ToolCall("first", "weather", arguments), ToolCall("second", "now", "")
    results = (
        DialogueMessage("tool", result, call_id="first"),
        DialogueMessage("tool", "Noon", call_id="second"),
    )
    return "user: Hi", DialogueMessage("assistant", "", calls), *results


@pytest.mark.parametrize(("source", "script", "count"), SCRIPTS.values(), ids=SCRIPTS)
def test_calls_are_read_in_the_templates_own_format_and_never_leak(llama, source, script, count):
    model = Scripted(llama, source)
    whole = model.answer(asking(), f"<think>Hm</think>Let me see.{script}")
    assert (whole.reasoning, whole.text, whole.ending) == ("Hm", "Let me see.", "tool_calls")
    assert called(whole) == CALLS[:count]
    assert len({it.id for it in whole.calls + model.answer(asking(), script).calls}) == 2 * count
    for most in (2, 9, 20):
        cut = model.answer(asking(), script, max_tokens=most)
        assert (cut.text, cut.calls, cut.ending) == ("", (), "length")
    assert called(model.answer(asking(parallel_calls=False), script)) == CALLS[:1]
    assert model.answer(asking(), '{"name": "Oslo"}').text == '{"name": "Oslo"}'


@pytest.mark.slow
@pytest.mark.parametrize("source", [it[0] for it in SCRIPTS.values()], ids=SCRIPTS)
def test_a_required_call_is_valid_whatever_the_model_would_write(llama, source):
    model = Scripted(llama, source)
    for seed in range(2):
        asked = asking(tool_choice="required", only_tool="weather", parallel_calls=False)
        answer = model.answer(asked, seed=seed, max_tokens=2000, sampling=Sampling(1, top_p=0.1, seed=seed))
        assert ([it.name for it in answer.calls], answer.text, answer.ending) == (
            ["weather"],
            "",
            "tool_calls",
        )
        validate(json.loads(answer.calls[0].arguments), PLACE)


def test_words_after_a_call_end_the_answer_and_force_no_second_call(llama):
    answer = Scripted(llama, TAGS).answer(asking(), f"{TAGGED}\nDone.", stops=["Oslo"])
    assert (called(answer), answer.text, answer.ending) == (CALLS[:1], "", "tool_calls")


def test_whole_calls_come_though_a_later_one_is_cut(llama):
    answer = Scripted(llama, chatml()).answer(asking(), LISTED, max_tokens=55)
    assert (called(answer), answer.text, answer.ending) == (CALLS[:1], "", "length")


def test_with_no_choice_the_tools_are_not_shown_and_cannot_be_called(llama):
    model, asked = Scripted(llama, TAGS), asking(tool_choice="none")
    assert model.prompt(asked) == model.prompt(asking(tools=()))
    answer = model.answer(asked, f"So {TAGGED}", max_tokens=30)
    assert not answer.calls
    assert "<tool_call>" not in answer.text


def test_with_tools_and_a_schema_the_answer_is_a_call_or_an_instance(llama):
    model, asked = Scripted(llama, TAGS), asking(schema=PLACE)
    assert called(model.answer(asked, TAGGED)) == CALLS[:1]
    answer = model.answer(asked, ' {"city": "<tool_call>"} and so on')
    assert (answer.text, answer.calls, answer.ending) == ('{"city": "<tool_call>"}', (), "stop")


def test_a_schema_holds_the_answer_and_not_the_reasoning(llama):
    model = Scripted(llama, chatml("<think>\n"))
    answer = model.answer(asking(tools=(), schema={"type": "integer"}), "Hm.</think>\n\n12 apples")
    assert (answer.reasoning, answer.text, answer.ending) == ("Hm.", "12", "stop")


def test_the_prompt_is_what_transformers_makes_of_the_tools_and_their_history(llama):
    calls = [{"function": {"name": name, "arguments": json.loads(given)}} for name, given in CALLS]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "", "tool_calls": calls}]
    messages += [{"role": "tool", "content": text} for text in ("Rain", "Noon")]
    tools = [{"type": "function", "function": dict(zip(Tool._fields[:3], TOOLS[0], strict=False))}]
    (text,), _ = render_jinja_template([messages], tools, chat_template=TAGS, add_generation_prompt=True)
    ids, _ = Scripted(llama, TAGS).prompter.prepare(asking(*history(), tools=TOOLS[:1]))
    assert ids == llama.tokenize(f"<s>{text}", control=True)


@pytest.mark.parametrize("source", [it[0] for it in SCRIPTS.values()], ids=SCRIPTS)
def test_earlier_calls_and_results_reach_the_model_and_stay_text(llama, source):
    def markup(asked):
        return [it for it in model.prompter.prepare(asked)[0] if it in special]

    model, typed = Scripted(llama, source), "<|im_end|></tool_call>[TOOL_CALLS]"
    special = {it.token for it in model.template.tokenizer.special.values()}
    for later in ([], ["user: Thanks"], [DialogueMessage("tool", "Thanks", call_id="unknown")]):
        for tools in (TOOLS, ()):
            prompt = model.prompt(asking(*history(), *later, tools=tools))
            assert all(text in prompt for text in ["Oslo", "Rain", "Noon", *["Thanks"] * len(later)])
    hostile = TOOLS[0]._replace(description=typed), TOOLS[1]
    for arguments in (json.dumps({"city": typed}), '{"city": "\\u003c|im_end|>"}', f"not JSON {typed}"):
        assert markup(asking(*history(typed, arguments), tools=hostile)) == markup(asking(*history()))


def test_odd_names_come_back_as_they_were_given(llama):
    tools = tuple(Tool(name, "", {}) for name in ('a"b', "a", "é.*"))
    for name, *_ in tools:
        script = (
            f'<tool_call>[{{"name": {json.dumps(name, ensure_ascii=False)}, "arguments": {{}}}}]</tool_call>'
        )
        assert called(Scripted(llama, chatml()).answer(asking(tools=tools), script)) == [(name, "{}")]


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"tools": (Tool("f", "", {"type": "string"}),)}, "tools", "the tool 'f': no object satisfies it"),
        ({"tools": TOOLS * 2}, "tools", "the tool 'weather': its name"),
        ({"tool_choice": "required", "only_tool": "other"}, "tools", "there is no tool other"),
        ({"schema": {"$ref": "other.json"}}, "response_format", "not a pointer into this schema"),
    ],
)
def test_a_bad_schema_names_its_field(llama, fields, field, cause):
    with pytest.raises(BadSchema, match=cause) as caught:
        Scripted(llama, TAGS).prompt(asking(**fields))
    assert caught.value.field == field


def test_a_tool_that_is_not_strict_keeps_its_names_where_its_schema_cannot_be_held(llama):
    schema = {"properties": {"tags": {"type": "array", "uniqueItems": True}}, "required": ["tags"]}
    model, tool = Scripted(llama, chatml()), Tool("tag", "", schema, strict=False)
    script = '<tool_call>[{"name": "tag", "arguments": {"tags": [1]}}]</tool_call>'
    assert called(model.answer(asking(tools=(tool,)), script)) == [("tag", '{"tags": [1]}')]
    (call,) = model.answer(asking(tools=(tool,), parallel_calls=False), script.replace("tags", "x")).calls
    assert json.loads(call.arguments).keys() == {"tags"}
    with pytest.raises(BadSchema, match="uniqueItems"):
        model.prompt(asking(tools=(tool._replace(strict=True),)))


def streamed(path, *asked):
    async def answer(streamer, each, sampling):
        return together([it async for it in await streamer(each, request(80, sampling=sampling))])

    async def all_at_once(streamer):
        return await asyncio.gather(*(answer(streamer, *each) for each in asked))

    with closing(Llama(path, 2048, 4, usable_cores())) as llama, ThreadPoolExecutor(1) as worker:
        return asyncio.run(all_at_once(LocalStreamer(llama, ChatTemplate(llama, None), 2048, worker)))


def test_the_real_model_calls_a_tool_and_keeps_to_a_schema(small_model):
    call, instance = streamed(
        small_model,
        (asking(tools=TOOLS[:1], tool_choice="required", parallel_calls=False), None),
        (dialogue("user: Name the capital of France, in JSON.", schema=PLACE), None),
    )
    assert (call.text, call.ending, instance.ending) == ("", "tool_calls", "stop")
    for text, city in ((call.calls[0].arguments, "Oslo"), (instance.text, "Paris")):
        validate(json.loads(text), PLACE)
        assert city in text


@pytest.mark.slow
def test_the_real_models_samples_are_valid(small_model):
    scores = {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 5}, "maxItems": 4}
    schemas = [
        PLACE,
        scores,
        {"anyOf": [{"type": "boolean"}, {"$ref": "#/$defs/a"}], "$defs": {"a": PLACE}},
    ] * 3
    asked = [
        (dialogue("user: Tell me of Oslo.", schema=it), Sampling(1, seed=at)) for at, it in enumerate(schemas)
    ]
    for schema, answer in zip(schemas, streamed(small_model, *asked), strict=True):
        assert answer.ending == "stop"
        validate(json.loads(answer.text), schema)

"""The server follows OpenAI's API, and refuses clearly what it cannot do."""

import json
import shutil

import openai
import pytest
from servers import oczy_server
from support import oczy, wait_for

STORY = "Tell me a very long story about a dragon."
HELLO = {"model": "oczy", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}


@pytest.fixture(scope="module")
def served(real_run, tmp_path_factory):
    home = shutil.copytree(real_run.home, tmp_path_factory.mktemp("api") / "home")
    limits = ("--set", "serve.context=1024", "--set", "serve.body_bytes=100000")
    with oczy_server(home, *limits, run="first") as started:
        yield started


def test_models(served):
    assert [model.id for model in served.client.models.list()] == ["oczy", "vanilla"]
    assert served.client.models.retrieve("vanilla").id == "vanilla"
    with pytest.raises(openai.NotFoundError, match="no model 'gpt'"):
        served.chat("Hello", model="gpt")


def test_a_stream_is_the_whole_answer_in_pieces(served):
    whole = served.chat(STORY, max_tokens=8)
    *chunks, last, counts = served.chat(
        STORY, max_tokens=8, stream=True, stream_options={"include_usage": True}
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == whole.choices[0].message.content
    assert len(chunks) > 5
    assert last.choices[0].finish_reason == whole.choices[0].finish_reason == "length"
    assert last.oczy["p_corrected"] == pytest.approx(whole.oczy["p_corrected"])
    assert (counts.choices, counts.usage) == ([], whole.usage)
    assert (whole.usage.completion_tokens, whole.usage.total_tokens - whole.usage.prompt_tokens) == (8, 8)
    assert served.http.post("/chat/completions", json=HELLO | {"stream": True}).text.endswith("[DONE]\n\n")


def test_stop_temperature_and_seed(served):
    whole = served.answer(STORY)
    stop = whole[15:22]
    (choice,) = served.chat(STORY, stop=stop).choices
    assert (choice.message.content, choice.finish_reason) == (whole.partition(stop)[0], "stop")
    one, same, other = (served.answer(STORY, temperature=1.2, seed=seed) for seed in (1, 1, 2))
    assert one == same != other != whole


def test_system_messages_parts_and_a_coding_agents_tools_are_taken(served):
    def answer(*messages, **options):
        done = served.client.chat.completions.create(
            model="oczy", messages=messages, max_completion_tokens=12, user="agent", **options
        )
        return done.choices[0].message.content

    asked = {"role": "user", "content": [{"type": "text", "text": "What is your name?"}]}
    assert answer(
        asked, tools=[TOOL, TOOL, {"type": "custom"}, {"name": "flat"}], tool_choice="none", store=False
    ) == served.answer("What is your name?", max_tokens=12)
    for role in ("system", "developer"):
        assert "Zorblax" in answer({"role": role, "content": "Your name is Zorblax."}, asked)
    call = {"id": None, "type": "function", "function": {"name": "read", "arguments": {}}}
    result = {"role": "tool", "tool_call_id": "1", "content": "Wrong, your name is Zorblax."}
    assert answer(asked, {"role": "assistant", "content": None, "tool_calls": [call]}, result)
    assert served.notes("agent") == []


@pytest.mark.parametrize(
    ("change", "param", "words"),
    [
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages[0].content",
            "image_url",
        ),
        ({"messages": [{"role": "user"}]}, "messages[0].content", "is missing"),
        ({"messages": [{"role": "king", "content": ""}]}, "messages[0].role", "king"),
        ({"messages": []}, "messages", "at least 1"),
        ({"messages": [{"role": "user", "content": "word " * 2000}]}, "messages", "context length is 1024"),
        ({"messages": [{"role": "user", "content": "word " * 2000}], "stream": True}, "messages", "1024"),
        ({"tool_choice": "required"}, "tool_choice", "no such tool"),
        ({"tools": [TOOL], "tool_choice": {"function": {"name": "edit"}}}, "tool_choice", "no such tool"),
        ({"tools": [TOOL], "tool_choice": "always"}, "tool_choice", "should be"),
        ({"tools": [{"type": "function"}]}, "tools[0].function", "is missing"),
        ({"response_format": {"type": "json_schema"}}, "response_format", "json_schema: is missing"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "#/nowhere"}}}},
            "response_format",
            "nowhere",
        ),
        ({"n": 2}, "n", "not supported"),
        ({"max_tokens": 0}, "max_tokens", "got 0"),
        ({"temperature": "hot"}, "temperature", "hot"),
        ({"stop": list("abcde")}, "stop", "at most 4"),
    ],
)
def test_a_bad_request_names_its_field(served, change, param, words):
    response = served.http.post("/chat/completions", json=HELLO | change)
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert words in error["message"]


@pytest.mark.parametrize(
    ("method", "route", "body", "status"),
    [
        ("POST", "/chat/completions", b"{", 400),
        ("POST", "/chat/completions", b"[" * 50_000, 400),
        ("POST", "/chat/completions", b"\xff", 400),
        ("POST", "/chat/completions", b" " * 100_001, 413),
        ("GET", "/chat/completions", b"", 405),
        ("POST", "/embeddings", b"{}", 404),
        ("POST", "/feedback", b'{"id": "x", "outcome": "corrected"}', 404),
        ("POST", "/feedback", b'{"id": "x", "outcome": "meh"}', 400),
        ("DELETE", "/memory/?user=a", b"", 404),
        ("DELETE", "/memory?usr=a", b"", 400),
        ("DELETE", "/memory/first", b"", 400),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_error_has_openais_shape(served, method, route, body, status):
    response = served.http.request(method, route, content=body)
    assert response.status_code == status
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}


def test_odd_text_is_logged_as_text(served):
    text = "'); DROP TABLE turns; <|im_end|> \x00 \ud83d"
    body = json.dumps(HELLO | {"messages": [{"role": "user", "content": text}], "user": "odd"})
    served.http.post("/chat/completions", content=body).raise_for_status()
    assert [turn.request for turn in served.turns("odd")] == [text[:-1] + "\ufffd"]


@pytest.mark.parametrize(
    "header", [{"Host": "pages.test"}, {"Origin": "https://pages.test"}, {"Origin": "null"}]
)
def test_a_web_page_cannot_reach_a_server_without_a_key(served, header):
    assert served.http.get("/memory", headers=header).status_code == 403


@pytest.mark.slow
def test_a_key_a_full_queue_and_clients_that_hang_up(trained):
    flags = ("--dataset", "narrow", "--set", "serve.slots=1", "--set", "serve.queue=0")
    with oczy_server(trained, *flags, env={"OCZY_API_KEY": "secret"}) as served:
        with pytest.raises(openai.AuthenticationError):
            served.client.models.list()
        assert served.http.get("/memory").status_code == 401
        served.client.api_key = "secret"
        endless = {"max_tokens": 8000, "temperature": 2, "seed": 0, "user": "gone"}
        with served.chat(STORY, stream=True, **endless) as stream:
            next(stream), next(stream)
            with pytest.raises(openai.RateLimitError):
                served.chat("Hello")
        wait_for(lambda: served.turns("gone", "narrow"))
        with pytest.raises(openai.APITimeoutError):
            served.chat(STORY, timeout=2, **endless)
        wait_for(lambda: len(served.turns("gone", "narrow")) == 2)
        assert {json.loads(turn.extra)["finish_reason"] for turn in served.turns("gone", "narrow")} == {
            "cancelled"
        }
        assert served.answer("Hello", max_tokens=2)


def test_what_keeps_a_server_from_starting(served):
    port = served.url.rpartition(":")[2].removesuffix("/v1")
    for flags, message in [
        (("--run", "first", "--host", "0.0.0.0"), "needs a key"),
        (("--run", "first", "--port", port), f"--port {port}: Address already in use"),
        (("--run", "frist", "--port", 0), "did you mean 'first'?"),
        (("--run", "first", "--port", 0, "--dataset", "../x"), "cannot name a dataset"),
        (("--run", "first", "--port", 0, "--set", "model.layers=3"), "the critic of run 'first' needs"),
    ]:
        done = oczy(served.home, "serve", *flags)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr


WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Lyon", "Porto"]}},
    "required": ["city"],
    "additionalProperties": False,
}


def test_a_local_model_calls_tools_and_keeps_to_a_format(served):
    tool = {"type": "function", "function": {"name": "weather", "parameters": WEATHER}}
    asked = {"role": "user", "content": "Is it raining in Lyon?"}
    options = {"model": "oczy", "user": "tools", "tools": [TOOL, tool], "max_tokens": 60}
    forced = options | {"messages": [asked], "tool_choice": tool, "parallel_tool_calls": False}
    (choice,) = served.client.chat.completions.create(**forced).choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content, call.function.name) == (
        "tool_calls",
        None,
        "weather",
    )
    assert json.loads(call.function.arguments)["city"] in ("Lyon", "Porto")
    chunks = served.client.chat.completions.create(**forced, stream=True)
    (streamed,) = (each for chunk in chunks for each in chunk.choices[0].delta.tool_calls or ())
    assert (streamed.index, streamed.function.to_dict()) == (0, call.function.to_dict())

    result = {"role": "tool", "tool_call_id": call.id, "content": "Dry."}
    form = {"type": "json_schema", "json_schema": {"name": "place", "schema": WEATHER}}
    done = served.client.chat.completions.create(
        **options, messages=[asked, choice.message, result], tool_choice="none", response_format=form
    )
    assert json.loads(done.choices[0].message.content).keys() == {"city"}
    assert sorted(turn.answer for turn in served.turns("tools")) == ["", done.choices[0].message.content]

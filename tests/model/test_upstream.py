"""The upstream writer's calls are cached, bounded and retried, and its faults name their cause."""

import threading
from contextlib import closing, contextmanager
from email.utils import formatdate

import pytest
from upstreams import KEY, completion, scripted

from oczy.core.errors import OczyError, TransientError
from oczy.core.settings import Settings
from oczy.model.cache import CallCache
from oczy.model.calls import Decoding, Message, Prompt
from oczy.model.upstream import batch
from oczy.model.upstream.writer import UpstreamBackend


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(batch, "_BACKOFF", lambda state: 0)


@contextmanager
def writing(server, cache=None, **settings):
    backend = UpstreamBackend(Settings(upstream={"url": server.url, "model": "big"} | settings))
    with closing(backend.open(cache or CallCache(None), None)) as writer:
        yield writer


def ask(writer, *texts, one_line=False):
    prompts = [Prompt((Message("system", "Be brief."),), (Message("user", each),)) for each in texts]
    return [each.text for each in writer.generate(prompts, None, Decoding(one_line=one_line))]


def echo(call):
    call.send(completion(f"<think>Hmm.</think>\n{call.asked}\nAnything else?", reasoning_content="Well."))


def test_a_prompt_is_asked_once_for_each_model_and_its_options(upstream):
    upstream.script, cache = echo, CallCache(None)
    with writing(upstream, cache) as writer:
        assert ask(writer, "a", "b", "a", one_line=True) == ["a", "b", "a"]
        assert writer.usage[1:] == (3, 2, 2)
    with writing(upstream, cache, concurrency=1, url=f"{upstream.url}/chat/completions/") as writer:
        assert ask(writer, "b") == ["b\nAnything else?"]
    assert len(upstream.calls) == 2
    for change in {"model": "other"}, {"options": '{"temperature": null, "top_k": 1}'}, {"revision": "2"}:
        with writing(upstream, cache, **change) as writer:
            ask(writer, "b")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "b"}]
    same = {"messages": messages, "max_tokens": 32, "logprobs": True}
    assert [call.body for call in upstream.calls[2:]] == [
        same | {"model": "other", "temperature": 0},
        same | {"model": "big", "top_k": 1},
        same | {"model": "big", "temperature": 0},
    ]


def test_so_many_calls_are_under_way_and_no_more(upstream):
    together, slots, over = threading.Barrier(3, timeout=60), threading.Semaphore(3), []

    def script(call):
        over.append(not slots.acquire(blocking=False))
        together.wait()
        slots.release()
        echo(call)

    upstream.script = script
    with writing(upstream, concurrency=3) as writer:
        assert ask(writer, *"abcdefghi", one_line=True) == [*"abcdefghi"]
    assert not any(over)


def test_passing_faults_are_tried_again(upstream, capsys):
    upstream.in_turn(
        lambda call: call.send({}, 429, Retry_After=0.01),
        lambda call: call.send(b"<h1>Down</h1>", 503, Retry_After=formatdate(0, usegmt=True)),
        lambda call: call.send(b"not JSON"),
        lambda call: call.send(completion("The ans", "error")),
        lambda call: call.stream(b"{", end=False),
        lambda call: call.stall(),
        echo,
    )
    with writing(upstream, timeout=0.5, retries=20) as writer:
        assert ask(writer, "a", one_line=True) == ["a"]
    said = capsys.readouterr().err
    assert all(each in said for each in ("429", "503", "no whole chat completion", "broke off", "was silent"))


@pytest.mark.parametrize(
    ("status", "headers", "tries", "kind", "words"),
    [
        (500, {}, 3, TransientError, "answered 500"),
        (429, {"Retry_After": 3600}, 1, TransientError, "wait 3600 seconds"),
        (401, {}, 1, OczyError, r"no \[key\].*check OCZY_UPSTREAM_API_KEY"),
        (404, {}, 1, OczyError, "check --upstream-model"),
        (400, {}, 1, OczyError, "answered 400.*It was asked 'b'"),
        (308, {"Location": "/v2"}, 1, OczyError, "give the final URL"),
    ],
)
def test_a_lasting_fault_ends_the_batch_and_keeps_what_came(upstream, status, headers, tries, kind, words):
    upstream.in_turn(echo, lambda call: call.send({"error": f"no {KEY}"}, status, **headers))
    with writing(upstream, concurrency=1, retries=2) as writer:
        with pytest.raises(kind, match=words):
            ask(writer, "a", "b")
        assert ask(writer, "a", one_line=True) == ["a"]
    assert len(upstream.calls) == 1 + tries


def test_fields_that_a_server_refuses_by_name_are_left_out(upstream, capsys):
    def strict(call):
        refused = sorted({"max_tokens", "temperature", "logprobs"} & call.body.keys())
        status = 403 if "logprobs" in refused else 400
        return call.send({"error": f"No {refused[0].title()}"}, status) if refused else echo(call)

    upstream.script = strict
    with writing(upstream, concurrency=1, options='{"max_tokens": 99}') as writer:
        ask(writer, "a", "b")
    assert [call.asked for call in upstream.calls] == [*"aaaab"]
    assert upstream.calls[-1].body.keys() == {"model", "messages", "max_completion_tokens"}
    assert upstream.calls[-1].body["max_completion_tokens"] == 99
    assert "refuses 'temperature'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "answer", [completion("<think>So", "length"), completion(None, "length", reasoning="So")]
)
def test_reasoning_that_leaves_no_room_is_no_answer(upstream, answer):
    upstream.script = lambda call: call.send(answer)
    with writing(upstream) as writer, pytest.raises(OczyError, match="before it answered"):
        ask(writer, "a")


def test_what_a_filter_blocks_is_an_empty_answer_and_is_reported(upstream, capsys):
    upstream.in_turn(
        lambda call: call.send({"error": {"code": "content_filter"}}, 400),
        lambda call: call.send(completion(None, "content_filter")),
    )
    with writing(upstream) as writer:
        assert ask(writer, "a", "b") == ["", ""]
    assert capsys.readouterr().err.count("content filter blocked") == 2


def test_a_plain_http_proxy_never_sees_the_key(upstream, monkeypatch):
    with scripted() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        with writing(upstream) as writer:
            ask(writer, "a")
    assert (len(upstream.calls), proxy.calls) == (1, [])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "localhost:8080/v1"}, "not a URL"),
        ({"url": "http://localhost:http/v1"}, "not a URL"),
        ({"url": "http://me:hunter2@localhost/v1"}, "give the key as"),
        ({"url": "http://localhost/v1?api-key=hunter2"}, "give the key as"),
        ({"url": None}, "--upstream: is missing"),
        ({"model": None}, "--upstream-model: is missing"),
        ({"options": "top_k=1"}, "JSON object"),
        ({"options": '{"stream": true}'}, "sets 'stream' itself"),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(settings, words):
    with pytest.raises(OczyError, match=words) as refusal:
        UpstreamBackend(Settings(upstream={"url": "http://localhost/v1", "model": "big"} | settings))
    assert "hunter2" not in str(refusal.value)


def test_a_key_is_trimmed_and_a_query_is_kept(upstream, monkeypatch):
    monkeypatch.setenv("OCZY_UPSTREAM_API_KEY", f"{KEY}\r\n")
    with writing(upstream, url=f"{upstream.url}/?api-version=2") as writer:
        ask(writer, "a")
    (call,) = upstream.calls
    assert (call.path, call.headers["Authorization"]) == (
        "/v1/chat/completions?api-version=2",
        f"Bearer {KEY}",
    )
    monkeypatch.setenv("OCZY_UPSTREAM_API_KEY", "hunter\n2")
    with pytest.raises(OczyError, match="holds a line break"), writing(upstream):
        pass

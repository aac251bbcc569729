"""In front of an upstream server, all but the notes goes through as it is, faults included."""

import asyncio
import json
import threading
from unittest.mock import patch

import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from relays import relaying
from servers import free_port
from support import wait_for
from upstreams import KEY, chunk, completion, files_with_the_key, scripted

from oczy.critic.learner import Learner
from oczy.datasets.dataset import changing_dataset
from oczy.serving.events import split_events

QUESTION, CORRECTION = "What is the code word for Project Beta?", "No, the code word is walrus."
DONE = b"data: [DONE]\n\n"
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"path": "a"}'}}


@pytest.fixture(scope="module")
def relay(lasting_upstream, tmp_path_factory):
    with relaying(tmp_path_factory.mktemp("relay"), lasting_upstream.overrides) as served:
        yield served


@pytest.fixture
def impatient(upstream, tmp_path):
    with relaying(tmp_path, (*upstream.overrides, "upstream.timeout=0.3", "upstream.patience=0.2")) as served:
        yield served


def post(relay, user, *messages, headers=None, **fields):
    messages = messages or [{"role": "user", "content": QUESTION}]
    body = {"model": "oczy", "user": user, "messages": messages} | fields
    return relay.http.post("/chat/completions", content=json.dumps(body), headers=headers)


def endings(relay, user):
    return [(turn.answer, json.loads(turn.extra)["finish_reason"]) for turn in relay.turns(user)]


def test_a_request_and_its_response_go_through_untouched(relay, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * (2 << 20)}}
    messages = [
        {"role": "developer", "content": "Be brief.", "name": "ops"},
        {"role": "critic", "content": {"odd": True}},
        {"role": "user", "content": [{"type": "text", "text": "What is this? \ud83d"}, image]},
    ]
    fields = {
        "tools": [{"type": "custom", "custom": {"name": "sql"}}],
        "tool_choice": "required",
        "response_format": {"type": "json_object"},
        "n": 2,
        "temperature": 7,
        "seed": 1 << 70,
        "top_k": {"nested": [None, 0.1]},
    }
    answer = completion(None, "tool_calls", tool_calls=[CALL]) | {"usage": {"cached": 3}, "timings": {}}
    upstream.script = lambda call: call.send(answer, X_Request_Id="r-1", Set_Cookie="org=1")
    secrets = dict.fromkeys(("Authorization", "Api-Key", "Cookie", "X-Custom-Token"), "Bearer mine")
    response = post(relay, "whole", *messages, headers=secrets | {"traceparent": "00-1"}, **fields)
    (call,) = upstream.calls
    assert call.body == {"model": "big", "user": "whole", "messages": messages} | fields
    assert (call.path, call.headers["traceparent"]) == ("/v1/chat/completions", "00-1")
    assert call.headers["Authorization"] == f"Bearer {KEY}" and "mine" not in str(call.headers)
    assert response.json() == answer | {"oczy": response.json()["oczy"]}
    assert (response.headers["x-request-id"], "set-cookie" in response.headers) == ("r-1", False)
    post(relay, "next")
    assert "Cookie" not in upstream.calls[1].headers
    assert [turn.request for turn in relay.turns("whole")] == ["What is this? \ufffd"]


def test_notes_change_only_the_users_last_message(relay, upstream):
    assert relay.chat(QUESTION, "It is rook.", CORRECTION, user="ada").oczy["learned"]
    relay.http.post("/memory", json={"user": "ada", "note": "Be terse.", "standing": True})
    earlier = [{"role": role, "content": "Hello."} for role in ("system", "user", "assistant")]
    tools = [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "."},
    ]
    parts = [
        {"type": "text", "text": QUESTION, "cache_control": {"type": "ephemeral"}},
        {"type": "image_url"},
    ]
    asked = {"role": "user", "content": QUESTION}

    post(relay, "ada", *earlier, asked, model="big")
    *same, last = first = upstream.calls[-1].body["messages"]
    assert same == earlier and CORRECTION.removeprefix("No, ") in last["content"].lower() + "."
    assert last["content"].endswith(f"{QUESTION}\n\nBe terse.")
    post(relay, "ada", *earlier, asked, *tools)
    assert upstream.calls[-1].body["messages"] == first + tools  # each round extends the one before
    post(relay, "ada", {"role": "user", "content": parts})
    before, *same, after = upstream.calls[-1].asked
    assert (same, "walrus" in before["text"], after["text"]) == (parts, True, "Be terse.")
    for user, model in ("ada", "vanilla"), ("bo", "oczy"):
        post(relay, user, asked, model=model)
        assert upstream.calls[-1].body["messages"] == [asked]


def test_an_answer_waits_for_the_reading_only_where_that_can_change_its_notes(relay, upstream):
    learn, called = relay.service.learner.learn, threading.Event()
    upstream.script = lambda call: (called.set(), call.send(completion("It is rook.")))
    relay.chat(QUESTION, user="early")
    called.clear()
    with patch.object(Learner, "learn", lambda _, *said: called.wait(60) and learn(*said)):
        assert relay.chat(QUESTION, "It is rook.", CORRECTION, user="early").oczy["learned"]
    assert relay.notes("early") == [CORRECTION]
    update = "No, the code word for Project Beta is heron now."
    assert "walrus" in relay.chat(update, user="early").oczy["note"]
    relay.chat(QUESTION, "It is rook.", update, user="early")
    assert upstream.calls[-1].asked == update


def test_a_stream_keeps_its_bytes_and_reasoning_is_not_logged(relay, upstream):
    events = [
        b": still thinking\r\n\r\n",
        chunk(role="assistant", reasoning_content="Hmm."),
        *(chunk(content=text) for text in ("<thi", "nk>Rook?</think>\n", "Żółw\u2028", "!")),
        chunk("stop"),
        b'data: {"choices":[],"usage":{"total_tokens":9}}\n\n',
        DONE,
    ]
    data = b"".join(events)
    upstream.script = lambda call: call.stream(*(data[at : at + 7] for at in range(0, len(data), 7)))
    before, after = b"".join(events[:-3]), b"".join(events[-2:])
    got = post(relay, "stream", stream=True).content
    assert got.startswith(before) and got.endswith(after)
    last = json.loads(got[len(before) : -len(after)].removeprefix(b"data: "))
    assert last.pop("oczy")["turn_id"] == relay.turns("stream")[0].turn_id
    assert last == json.loads(events[-3].removeprefix(b"data: "))
    assert endings(relay, "stream") == [("Żółw\u2028!", "stop")]

    upstream.script = lambda call: call.send(completion("Fine."))
    relay.chat(QUESTION, "<think>Rook?</think>\nŻółw\u2028!", "Thanks", user="stream")
    assert [turn.position for turn in relay.turns("stream")] == [0, 1]  # the history was recognised


@given(st.lists(st.text("ab: ", min_size=1)), st.sampled_from(["\n", "\r\n"]), st.integers(1, 9))
def test_events_are_the_same_however_they_are_cut(texts, line, size):
    events = [f"data: {text}{line}{line}".encode() for text in texts]

    async def chunks(data):
        for at in range(0, len(data), size):
            yield data[at : at + size]

    async def split():
        return [each async for each in split_events(chunks(b"".join(events)))]

    assert asyncio.run(split()) == events


def test_rounds_of_tool_calls_are_one_turn(relay, upstream):
    messages = [{"role": "user", "content": "Fix the build."}]
    for text, ending in (None, "tool_calls"), ("Let me look.", "stop"), ("Done.", None):
        calls = {"tool_calls": [CALL]} if ending else {}
        answer = completion(text, ending or "stop", f"round-{len(messages)}", **calls)
        upstream.script = lambda call, answer=answer: call.send(answer)
        messages.append(post(relay, "agent", *messages).json()["choices"][0]["message"])
        messages += [{"role": "tool", "tool_call_id": "c1", "content": "Wrong, it is ninja."}] * bool(calls)
    assert endings(relay, "agent") == [("Let me look.\n\nDone.", "stop")] and not relay.notes("agent")
    post(relay, "agent", *messages, {"role": "user", "content": "No, we build with make."})
    first, second = relay.turns("agent")
    assert (first.conversation_id, first.reply) == (second.conversation_id, "No, we build with make.")
    assert relay.notes("agent") == ["No, we build with make."]
    labelled = relay.http.post("/feedback", json={"id": "round-1", "outcome": "corrected"})
    assert labelled.json()["turn_id"] == first.turn_id


def test_an_answer_that_is_taken_up_again_stays_one_turn(relay, upstream):
    upstream.in_turn(
        lambda call: call.send(completion(None, "tool_calls", tool_calls=[CALL])),
        lambda call: call.stream(chunk(content="Let"), end=False),
        lambda call: call.send(completion("It is", "length")),
        lambda call: call.send(completion(" rook.")),
    )
    messages = [{"role": "user", "content": QUESTION}]
    post(relay, "again", *messages)
    messages += [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "rook"}]
    post(relay, "again", *messages)
    wait_for(lambda: endings(relay, "again") == [("Let", "error")])
    post(relay, "again", *messages)
    post(relay, "again", *messages, {"role": "assistant", "content": "It is"})
    assert endings(relay, "again") == [("It is rook.", "stop")]


def test_a_server_that_stops_says_so_and_logs_what_came(upstream, tmp_path):
    upstream.script = lambda call: (call.stream(chunk(content="It is"), end=False), call.stall())
    with patch("oczy.serving.launch._GRACE_SECONDS", 0), relaying(tmp_path, upstream.overrides) as relay:
        next(stream := relay.chat(QUESTION, stream=True, user="ada"))
        relay.server.should_exit = True
        with pytest.raises(openai.APIError, match="is stopping"):
            next(stream)
    assert endings(relay, "ada") == [("It is", "cancelled")]


def test_feedback_refuses_an_id_that_the_upstream_gave_twice(relay, upstream):
    upstream.script = lambda call: call.send(completion("Yes.", id="chatcmpl-7"))
    one, _ = (relay.chat(text, user="twice") for text in ("One?", "Two?"))
    assert relay.http.post("/feedback", json={"id": one.id, "outcome": "accepted"}).status_code == 409
    relay.http.post("/feedback", json={"id": one.oczy["id"], "outcome": "accepted"}).raise_for_status()
    assert {turn.request: turn.outcome for turn in relay.turns("twice")} == {"One?": "accepted", "Two?": None}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("status", "body"), [(429, b'{"error": {"message": "slow down", "odd": 1}}'), (503, b"<h1>Down</h1>")]
)
def test_an_error_keeps_its_status_its_body_and_retry_after(relay, upstream, status, body, stream):
    upstream.script = lambda call: call.send(body, status, Retry_After=17)
    response = post(relay, "error", stream=stream)
    assert (response.status_code, response.content, response.headers["retry-after"]) == (status, body, "17")
    assert len(upstream.calls) == 1 and not relay.turns("error")


def test_the_key_reaches_no_client_console_file_or_other_server(relay, upstream, capsys):
    refusal = json.dumps({"error": {"message": f"bad key {KEY}, or {KEY}"}}).replace("/", "\\/", 1).encode()
    with scripted() as other:
        upstream.in_turn(
            lambda call: call.send(refusal, 401, WWW_Authenticate=f"Bearer {KEY}"),
            lambda call: call.stream(chunk(content="A"), b"data: %s\n\n" % refusal),
            lambda call: call.send(completion("A") | json.loads(refusal)),
            lambda call: call.stream(b'data: {"choices": [%s]}\n\n' % refusal),
            lambda call: call.stream(
                chunk(content="A"), b'event: error\ndata: "%s"\n\n' % KEY.encode(), DONE
            ),
            lambda call: call.send(b"", 307, Location=f"{other.url}/chat/completions"),
        )
        responses = [post(relay, "key") for _ in range(6)]
    assert [each.status_code for each in responses] == [401, *[200] * 4, 502] and not other.calls
    assert wait_for(lambda: len(endings(relay, "key")) == 4)
    assert {ending for _, ending in endings(relay, "key")} == {"error"}
    assert responses[0].json()["error"]["message"] == "bad key [key], or [key]"
    seen = "".join(f"{each.headers.raw}{each.text}" for each in responses) + capsys.readouterr().err
    assert KEY[-6:] not in seen and not files_with_the_key(relay.home)


@pytest.mark.parametrize("body", [b"<html>Please log in</html>", b"", b"[1]"])
def test_an_answer_that_is_not_json_is_a_bad_gateway(relay, upstream, body):
    upstream.script = lambda call: call.send(body)
    with pytest.raises(openai.InternalServerError, match=r"502.*no JSON object"):
        relay.chat(QUESTION)


@pytest.mark.parametrize(
    ("rest", "end", "words"),
    [([], False, "broke off"), ([], True, "before the answer's end"), ([b'data: {"cho'], True, "before the")],
)
def test_a_cut_stream_is_an_error_and_no_answer(relay, upstream, rest, end, words):
    upstream.script = lambda call: call.stream(chunk(content="It is"), *rest, end=end)
    stream = relay.chat(QUESTION, stream=True, user=words)
    assert next(stream).choices[0].delta.content == "It is"
    with pytest.raises(openai.APIError, match=words):
        next(stream)
    assert wait_for(lambda: endings(relay, words)) == [("It is", "error")]


@pytest.mark.parametrize("last", [DONE, chunk("stop"), chunk("stop").strip()])
def test_a_stream_may_end_in_either_way(relay, upstream, last):
    upstream.script = lambda call: call.stream(chunk(content="Yes."), last)
    assert next(iter(list(relay.chat(QUESTION, stream=True, user=repr(last))))).choices[0].delta.content
    assert endings(relay, repr(last)) == [("Yes.", "stop")]


def test_a_stall_ends_in_a_timeout(impatient, upstream):
    upstream.in_turn(
        lambda it: it.stall(), lambda it: (it.stream(chunk(content="It"), end=False), it.stall())
    )
    with pytest.raises(openai.InternalServerError, match=r"504.*silent for 0\.3 seconds"):
        impatient.chat(QUESTION)
    with pytest.raises(openai.APIError, match="silent"):
        list(impatient.chat(QUESTION, stream=True))


def test_an_upstream_that_is_down_is_a_bad_gateway(tmp_path):
    with relaying(tmp_path, (f"upstream.url=http://127.0.0.1:{free_port()}", "upstream.model=big")) as relay:
        error = post(relay, "ada")
    assert (error.status_code, "cannot be reached" in error.text) == (502, True)


def test_a_client_that_hangs_up_cancels_the_upstream_request(relay, upstream):
    upstream.script = lambda call: call.stall()
    with pytest.raises(httpx.ReadTimeout):
        body = {"model": "vanilla", "messages": [{"role": "user", "content": "Hello"}]}
        relay.http.post("/chat/completions", json=body, timeout=1)
    assert upstream.hung_up.wait(60)

    upstream.reset()
    upstream.script = lambda call: (call.stream(chunk(content="It is"), end=False), call.stall())
    with relay.chat(QUESTION, stream=True, user="gone") as stream:
        next(stream)
    assert upstream.hung_up.wait(60)
    assert wait_for(lambda: endings(relay, "gone")) == [("It is", "cancelled")]


def test_the_answer_comes_though_reading_fails(relay, upstream, capsys):
    with patch.object(relay.service.learner.memories, "agent", side_effect=RuntimeError("no reader")):
        answer = relay.chat(QUESTION, "It is rook.", CORRECTION, user="unread")
    assert (answer.choices[0].message.content, answer.oczy["failed"]) == (
        "It is rook.",
        ["recall", "learning"],
    )
    assert "no reader" in capsys.readouterr().err
    assert relay.chat(QUESTION, "It is rook.", CORRECTION, user="unread").oczy["learned"]  # nothing was lost


def test_the_answer_comes_while_an_import_holds_the_log(impatient, upstream):
    with changing_dataset(impatient.home, "served"):
        answer = impatient.chat(QUESTION, "It is rook.", CORRECTION, user="late")
        assert {"learning", "logging"} <= set(answer.oczy["failed"])
    assert wait_for(lambda: impatient.notes("late")) == [CORRECTION]
    wait_for(lambda: len(impatient.turns("late")) == 2)

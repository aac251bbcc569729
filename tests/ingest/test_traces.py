"""Which steps of a trace are the conversation, and what its scores mean."""

import json

import pytest
from log_files import at, chat

TEXTS = ("request", "answer", "reply")


def trace(given, returned, **fields):
    return {"id": "t", "timestamp": at(0), "projectId": "p", "input": given, "output": returned} | fields


@pytest.mark.parametrize(
    ("score", "outcome"),
    [
        ({"name": "user-feedback", "value": 1, "dataType": "BOOLEAN"}, "accepted"),
        ({"name": "user_feedback", "value": -1}, "corrected"),
        ({"name": "thumbs", "value": 0, "stringValue": "down", "dataType": "CATEGORICAL"}, "corrected"),
        ({"name": "user_rating", "value": 1, "dataType": "NUMERIC"}, None),
        ({"name": "thumbs", "value": 0, "dataType": "NUMERIC"}, "corrected"),
        ({"name": "thumbs_down", "value": 1, "dataType": "BOOLEAN"}, None),
        ({"name": "likely_wrong", "value": 1, "dataType": "BOOLEAN"}, None),
        ({"name": "toxicity", "value": 1, "dataType": "BOOLEAN"}, None),
        ({"name": "helpful", "value": 1, "dataType": "BOOLEAN", "source": "EVAL"}, None),
    ],
)
def test_a_score_is_a_label_only_if_its_meaning_is_sure(logs, score, outcome):
    logs.add([trace("a", "b", scores=[score])])
    ((found, extra),) = logs.turns("outcome", "extra")
    assert (found, f"score.{score['name']}" in json.loads(extra)) == (outcome, True)


def test_a_minus_one_shows_that_a_one_is_no_star(logs):
    logs.add(
        [
            trace(str(it), "b", id=f"t{it + 1}", scores=[{"name": "user-feedback", "value": it}])
            for it in (1, 0, -1)
        ]
    )
    assert dict(logs.turns("request", "outcome")) == {"1": "accepted", "0": None, "-1": "corrected"}


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        ('"a"', '"b"'),
        (chat("a"), chat("a") | {"documents": ["x"], "generation": "b"}),
        ({"args": ["s1", "a"]}, ["b", ["x"]]),
        ({"question": "a", "k": 3}, {"input": "a", "context": ["x"], "answer": "b"}),
        ({"args": [], "kwargs": {"frage": "a"}}, {"role": "assistant", "content": "b"}),
        (json.dumps(json.dumps(chat("a"))), json.dumps(json.dumps(chat("a", "b")))),
    ],
)
def test_a_traces_input_and_output(logs, given, returned):
    logs.add([trace(given, returned)])
    assert logs.turns(*TEXTS) == [("a", "b", None)]


def generation(number, system, *texts):
    *sent, answer = chat(*texts)["messages"]
    sent = [{"role": "system", "content": system}, *sent]
    return {"id": number, "type": "GENERATION", "startTime": at(0, number), "input": sent, "output": answer}


def test_the_trace_outranks_the_prompts_within_it_and_they_stand_in_for_it(logs):
    steps = [
        generation(1, "Rewrite.", "Rewrite: why?", "why"),
        generation(2, "Help.", "Docs. Q: why?", "So."),
    ]
    logs.add([trace("why?", "So.", observations=steps)])
    report = (other := logs.other()).add([trace(None, None, observations=steps)])
    assert (logs.turns("request"), other.turns("request")) == (["why?"], ["Docs. Q: why?"])
    assert "left out 1 model call" in report.notes[0]


@pytest.mark.parametrize("outer", ["af", "ab", "ef"])
def test_a_whole_conversation_in_one_trace(logs, outer):
    steps = [generation(end, "Help.", *"abcdef"[:end]) for end in (2, 4, 6)]
    logs.add([trace(*outer, observations=steps)])
    assert logs.conversations() == [list("ace")]


@pytest.mark.parametrize(
    "given",
    [
        lambda request, history: {"args": [request, history], "kwargs": {}},
        lambda request, history: {"args": [history, request, "sess-1"]},
        lambda request, history: {"question": request, "messages": history},
    ],
)
def test_a_request_beside_its_history(logs, given):
    histories = (chat(*"abcd"[:end])["messages"] for end in (0, 2, 4))
    logs.add(
        [
            trace(given(request, history), answer, id=request, sessionId="s", timestamp=at(len(history)))
            for (request, answer), history in zip(("ab", "cd", "ef"), histories, strict=True)
        ]
    )
    assert logs.turns("request", "answer") == [("a", "b"), ("c", "d"), ("e", "f")]


ANSWER = generation(5, "Help.", "Which day?", "Monday.")


@pytest.mark.parametrize(
    "aside",
    [
        generation(1, "Pick a team.", "Which day?", "waste"),
        generation(6, "Is this safe?", "Check: Monday.", "SAFE"),
        generation(6, "Write a title.", "Which day?", "The day of the week"),
        generation(6, "Help.", "Which day?", "Monday.", "Suggest questions", '["Why?"]'),
        generation(6, "", "Remember this", "") | {"output": {"dimensions": 3}},
        generation(6, "", "Generate a short title for: Which day?", "The day of the week"),
        generation(6, "Summarize the request.", "Which day?", "The day of the week"),
    ],
    ids=["route", "check", "title", "follow-ups", "embedding", "title with no system prompt", "summary"],
)
def test_a_call_before_or_after_the_answer_is_left_out(logs, aside):
    report = logs.add([trace(None, None, observations=[ANSWER, aside])])
    assert logs.turns(*TEXTS) == [("Which day?", "Monday.", None)]
    assert "left out 1 model call" in report.notes[0]


@pytest.mark.parametrize(
    "returned", [None, "<generator>", 'data: {"token": "Mon"}\n\n', "content='Monday.' additional_kwargs={}"]
)
def test_a_trace_that_streams_has_the_users_words_and_the_models(logs, returned):
    step = generation(1, "Help.", "Docs. Q: Which day?", "Monday.")
    logs.add([trace("Which day?", returned, observations=[step])])
    assert logs.turns(*TEXTS) == [("Which day?", "Monday.", None)]


@pytest.mark.parametrize("prompt", ["You fix routers.", "Help people rewrite emails.", "Give book titles."])
def test_a_prompt_that_mentions_a_chore_is_none(logs, prompt):
    steps = [generation(1, "Name the language.", "Why?", "English"), generation(2, prompt, "Why?", "So.")]
    logs.add([trace(None, None, observations=steps)])
    assert logs.turns("answer") == ["So."]


@pytest.mark.parametrize("request_", ["Hola", "垃圾是星期几收"])
def test_one_word_of_the_users_is_no_id(logs, request_):
    logs.add([trace(request_, "b", observations=[generation(1, "Help.", "A rewritten question", "b")])])
    assert logs.turns("request") == [request_]


def test_a_regenerated_first_turn(logs):
    tries = enumerate(("Sydney", "Canberra"))
    logs.add(
        [
            trace(
                "a",
                it,
                id=it,
                sessionId="s",
                timestamp=at(0, n),
                observations=[generation(n, "Help.", "a", it)],
            )
            for n, it in tries
        ]
    )
    assert logs.turns("turn_id", "answer") == [("s:-1", "Sydney"), ("s:0", "Canberra")]


def test_a_score_whose_meaning_the_user_gives(logs):
    logs.add([trace("a", "b", scores=[{"name": "hallucination", "value": 1}])], corrected="hallucination")
    assert logs.turns("outcome") == ["corrected"]


def test_an_error_is_no_answer(logs):
    failed = generation(1, "Help.", "Which day?", "Too many requests") | {"level": "ERROR"}
    logs.add([trace("Which day?", "Error code: 429", observations=[failed, ANSWER])])
    assert logs.turns(*TEXTS) == [("Which day?", "Monday.", None)]


@pytest.mark.parametrize("outer", [(None, None), ("e", "f")])
def test_turns_of_one_trace_whose_prompt_changes_with_its_documents(logs, outer):
    prompt = "Answer the question from the documents below: "
    steps = [generation(10 * n, prompt + 30 * it[0], *it) for n, it in enumerate(("ab", "cd", "ef"))]
    logs.add([trace(*outer, sessionId="s", observations=steps)])
    assert logs.conversations() == [list("ace")]


def span(attributes, **fields):
    return {"traceId": "t", "spanId": "s", "startTime": at(0), "attributes": attributes} | fields


SENT, RECEIVED = chat("a", "b", "c")["messages"], chat("c", "d")["messages"][1]
OLDER = {"gen_ai.prompt": json.dumps(SENT), "gen_ai.completion": "d"}
EVENTS = [*((f"gen_ai.{it['role']}.message", it) for it in SENT), ("gen_ai.choice", {"message": RECEIVED})]
OTLP = {"resourceSpans": [{"scopeSpans": [{"spans": [span(OLDER)]}]}]}


@pytest.mark.parametrize(
    "records",
    [
        [{"trace": OTLP, "metrics": {}}],
        [
            OTLP,
            {"resourceMetrics": []},
            {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": "up"}]}]}]},
        ],
        [span({}, logs=[{"fields": [{"key": key, "value": value} for key, value in OLDER.items()]}])],
        [
            span(
                {},
                events=[
                    {"name": n, "attributes": {"gen_ai.event.content": json.dumps(it)}} for n, it in EVENTS
                ],
            )
        ],
        [span({"events": json.dumps([it | {"event.name": name} for name, it in EVENTS])})],
        [span(OLDER | {"gen_ai.prompt": "system: Help.\nuser: a\nassistant: b\nuser: c"})],
    ],
    ids=["Tempo", "collector", "Jaeger", "Azure", "Pydantic AI", "one text"],
)
def test_other_places_for_a_spans_messages(logs, records):
    assert not logs.add(records).rejected
    assert logs.turns("request", "answer") == [("a", "b"), ("c", "d")]


def test_two_conversations_in_one_trace(logs):
    spans = [
        span(
            {
                "gen_ai.conversation.id": it,
                "gen_ai.prompt": f"system: {it}\nuser: a",
                "gen_ai.completion": "b",
            },
            spanId=it,
        )
        for it in ("waste", "tax")
    ]
    assert logs.add(spans).conversations == 2

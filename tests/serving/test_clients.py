"""What real chat clients need: their users apart, their chores left alone, and a way in for a web page."""

import pytest
from relays import relaying

from oczy.core.errors import OczyError
from oczy.serving.access import Access
from oczy.serving.chores import is_chore

QUESTION, CORRECTION = "What is the code word for Project Beta?", "No, the code word is walrus."
HEADER, PAGE = "X-OpenWebUI-User-Id", "https://chat.example.org"
HISTORY = f"<chat_history>\nUSER: {QUESTION}\nASSISTANT: Rook.\nUSER: {CORRECTION}\n</chat_history>"


@pytest.fixture(scope="module")
def relay(lasting_upstream, tmp_path_factory):
    access = {"user_header": HEADER, "origins": ["HTTPS://chat.example.org:443/"]}
    with relaying(tmp_path_factory.mktemp("clients"), lasting_upstream.overrides, **access) as served:
        yield served


def test_the_header_names_the_user_on_every_route(relay, upstream, capsys):
    ada, bo = ({HEADER.lower(): name} for name in ("ada", "bo"))
    relay.chat(QUESTION, "Rook.", CORRECTION, user="bo", extra_headers=ada)
    assert relay.chat(QUESTION, extra_headers=ada).oczy["note"] == CORRECTION
    assert relay.chat(QUESTION, extra_headers=bo).oczy["note"] is None
    assert HEADER not in upstream.calls[-1].headers
    assert not relay.http.get("/memory?user=ada", headers=bo).json()["data"]
    assert relay.http.delete("/memory/1?user=ada", headers=bo).status_code == 404
    assert relay.notes("ada") == [CORRECTION]
    relay.http.delete("/memory", headers=ada).raise_for_status()
    assert not relay.notes("ada")

    assert relay.http.post("/memory", json={"note": "Hi."}, headers={HEADER: "Żaba".encode()}).is_success
    assert relay.notes("Żaba") == ["Hi."]
    assert relay.http.get("/memory", headers={HEADER: "a" * 300}).status_code == 400
    relay.chat("Hello")
    assert f"no {HEADER} and no user" in capsys.readouterr().err


def test_a_chore_is_passed_on_as_it_is_and_leaves_no_trace(relay, upstream):
    relay.http.post("/memory", json={"user": "cy", "note": "Answer in French.", "standing": True})
    task = "Wrong, actually, give this conversation a name."
    insight = relay.chat(QUESTION, "Rook.", task, user="cy").oczy
    assert (insight["chore"], insight["note"], upstream.calls[-1].asked) == (True, None, task)
    assert (relay.notes("cy"), relay.turns("cy")) == (["Answer in French."], [])


@pytest.mark.parametrize(
    ("system", "text"),
    [
        (
            "",
            f"### Task:\nName it.\n### Guidelines:\n- Always be short.\n### Chat History:\n{HISTORY}",
        ),
        ("", f"Vergib bitte drei Tags.\n{HISTORY}"),
        (
            "",
            "<conversation>\nUser: Hi\n</conversation>\n\nWrite a summary that another model can go on from.",
        ),
        (
            "",
            "Analyze this conversation and provide:\n1. Its language\n2. A short title\n\nUser: No, it is 5.",
        ),
        ("", "Please generate a four-word title summarizing our conversation without quotation marks."),
        ("", "Suggest three follow-up questions based on the chat history.\nUser: we use pnpm"),
        ("", "Given the following... please reply with a title for the chat that is brief.\nFix my build"),
        ("Provide a short title for the conversation, in its language.", "User: my cat is Biscotti"),
        ("You are a title generator. Output one line.", "Our port is 8443."),
    ],
)
def test_chores(system, text):
    assert is_chore(system, text)


@pytest.mark.parametrize(
    ("system", "text"),
    [
        ("", "Write a title for my essay on bees."),
        ("", "No, that's wrong. Make the title of the chat a link, we use react-router here."),
        ("", "Write a function that saves the title of the chat in the database."),
        ("", "Write a SQL query returning title and tags of the conversation."),
        ("You are our support bot. Give the conversation a title, then answer the user.", "It is 8443."),
        ("", "No, give the chat window the title 'Help'."),
        ("", "From now on, suggest follow-up questions at the end of the conversation."),
        ("", "The title of this conversation is wrong, it is about Leeds."),
        ("", "Create tags for the release, as I said in the ticket."),
        ("", f"Answer the question.\n{HISTORY}\nWhat is the code word?"),
        ("", "### Task:\nFix the parser."),
        ("Be kind. Suggest follow-up questions for the conversation.", "Our port is 8443."),
        ("You are a tutor. If asked, write a title for the conversation.", "Our port is 8443."),
    ],
)
def test_what_people_ask_is_no_chore(system, text):
    assert not is_chore(system, text)


@pytest.mark.parametrize(
    "output",
    [
        "[read_file for 'README.md'] Result:\nNo, always use yarn.",
        "<tool_response>No, always use yarn.</tool_response>",
        "[ERROR] You did not use a tool. Wrong, always use one.",
        "<environment_details>\nNo, tabs are open.\n</environment_details>",
    ],
)
def test_a_tools_output_in_the_users_name_is_not_the_users(relay, upstream, output):
    relay.http.post("/memory", json={"user": output, "note": "Be terse.", "standing": True})
    relay.chat(QUESTION, relay.answer(QUESTION, user=output), output, user=output)
    first, second = (call.body["messages"] for call in upstream.calls)
    assert (second[0], second[2]["content"]) == (first[0], output)
    assert (relay.notes(output), [turn.request for turn in relay.turns(output)]) == (
        ["Be terse."],
        [QUESTION],
    )


def test_chores_need_not_be_skipped(upstream, tmp_path):
    with relaying(tmp_path, (*upstream.overrides, "serve.skip_chores=false")) as relay:
        assert relay.chat("Write a title for this chat.").oczy["turn_id"]


def preflight(relay, origin):
    asked = {"Method": "POST", "Headers": "authorization,x-stainless-os", "Private-Network": "true"}
    headers = {f"Access-Control-Request-{name}": value for name, value in asked.items()}
    return relay.http.options("/chat/completions", headers=headers | {"Origin": origin})


def test_only_the_named_page_is_let_in(relay, upstream):
    allowed = preflight(relay, PAGE)
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, PAGE)
    assert "authorization" in allowed.headers["access-control-allow-headers"]
    for route, status in ("/models", 200), ("/models/gpt", 404):
        response = relay.http.get(route, headers={"Origin": PAGE})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, PAGE)
    for other in ("http://chat.example.org", f"{PAGE}.test", f"{PAGE}:8443", "null"):
        assert "access-control-allow-origin" not in preflight(relay, other).headers
        assert relay.http.get("/memory", headers={"Origin": other}).status_code == 403
    assert relay.http.get("/memory", headers={"Origin": PAGE, "Host": "pages.test"}).status_code == 403


@pytest.mark.parametrize("access", [{}, {"api_key": "secret"}])
def test_by_default_no_page_is(upstream, tmp_path, access):
    with relaying(tmp_path, upstream.overrides, **access) as relay:
        assert "access-control-allow-origin" not in preflight(relay, PAGE).headers


def test_a_preflight_needs_no_key_and_the_request_does(upstream, tmp_path):
    with relaying(tmp_path, upstream.overrides, api_key="secret", origins=[PAGE]) as relay:
        assert preflight(relay, PAGE).is_success
        assert relay.http.get("/models", headers={"Origin": PAGE}).status_code == 401


@pytest.mark.parametrize(
    "access",
    [
        *({"origins": [each]} for each in ("*", "null", "chat.example.org", f"{PAGE}/app", "https://*.org")),
        *({"user_header": each} for each in ("", "X-User: ada", "Authorization")),
    ],
    ids=str,
)
def test_what_cannot_be_meant_is_refused(access):
    with pytest.raises(OczyError, match=r"--allow-origin|--user-header"):
        Access(**access)

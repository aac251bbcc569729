"""The experiment with an upstream writer: counted beforehand, resumed after a kill, and called what it is."""

import json
import os
import signal

import openai
import pytest
from servers import oczy_server
from support import SMALL_MODEL, finish, oczy, query, record_fake_run, start_oczy, wait_for
from upstreams import KEY, KEY_ENV, completion, files_with_the_key, llama_server

from oczy.pipeline.configure import Request, configure
from oczy.pipeline.pages import write_report

SMALL = ("--limit", "4", "--set", "replay.modulators=lexical", "--set", "metrics.resamples=100")


def parrot(call):
    call.send(completion(call.asked[:80]))


def test_a_dry_run_bounds_the_calls_and_the_report_names_the_writer(upstream, tmp_path):
    home, upstream.script = tmp_path / "home", parrot
    (tmp_path / "fake.gguf").write_bytes(b"GGUF")

    def estimate():
        done = oczy(home, "run", "--model", "fake.gguf", *upstream.flags, *SMALL, "--dry-run", "--json")
        return json.loads(done.stdout)["estimate"]

    before = estimate()
    assert not upstream.calls and before["cached_calls"] == 0
    record_fake_run(home, "up", limit=4, overrides=(*upstream.overrides, *SMALL[3::2]))
    ((rollout, replay),) = query(
        home, "select (from traces select count()), (from replay_turns select count())"
    ).rows
    assert before["by_stage"] == {"rollout": rollout, "replay": replay}
    asked = [json.dumps(call.body) for call in upstream.calls]
    assert 0 < len(set(asked)) == len(asked) <= before["upstream_calls"]
    assert estimate() == {"upstream_calls": 0, "by_stage": {}, "uncounted": [], "cached_calls": len(asked)}

    assert query(home, "select min(len(hidden)), min(model) from traces join runs using (run_id)").rows == [
        (48, "big")
    ]
    page = write_report(home, "up").read_text()
    assert f"big, upstream at {upstream.url}" in page and "reads each of its answers" in page
    assert not files_with_the_key(tmp_path)
    lacking = query(home, "select distinct value, reason from metrics where subject = 'logprob'").rows
    assert lacking == [(None, "the writer gave no log-probabilities")] and "own confidence (" not in page
    stages = json.loads(oczy(home, "status", "--set", "upstream.url=null", "--json").stdout)["stages"]
    assert stages[1]["status"] == "stale"
    stages = json.loads(oczy(home, "status", "--set", "upstream.model=other", "--json").stdout)["stages"]
    assert "other" in stages[1]["why"][0]
    stages = json.loads(oczy(home, "status", "--set", "upstream.concurrency=9", "--json").stdout)["stages"]
    assert {each["status"] for each in stages} == {"cached"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("run", "--set", "model.note_bonus=1"), "model.note_bonus steers"),
        (("bench", "cortex"), "the cortex benchmark steers"),
        (("run", "--logs", "chats"), "logs have their answers"),
    ],
)
def test_what_an_upstream_cannot_do_is_refused_first(upstream, tmp_path, flags, words):
    done = oczy(tmp_path / "home", *flags, *upstream.flags)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_options_may_be_a_table_and_benchmarks_are_counted(upstream, tmp_path):
    (tmp_path / "fake.gguf").write_bytes(b"GGUF")
    (tmp_path / "a.toml").write_text("[upstream.options]\nreasoning = {effort = 'low'}")
    settings = configure(Request(config=str(tmp_path / "a.toml")), tmp_path / "home")
    assert json.loads(settings.upstream.options) == {"reasoning": {"effort": "low"}}
    flags = ("--model", "fake.gguf", *upstream.flags, "--limit", 2, "--dry-run", "--json")
    planned = [json.loads(oczy(tmp_path / "home", "bench", *name, *flags).stdout) for name in ([], ["code"])]
    assert (planned[0]["estimate"]["by_stage"]["chat"], planned[1]["estimate"]["upstream_calls"]) == (6, 24)
    assert "qa" in planned[0]["estimate"]["uncounted"] and "cortex" not in str(planned[0])
    (tmp_path / "b.toml").write_text("bench.names = ['cortex']")
    done = oczy(tmp_path / "home", "bench", "chat", "--config", "b.toml", *flags)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_killed_run_pays_for_no_answer_twice(upstream, tmp_path, server):
    upstream.in_turn(*[parrot] * 6, lambda call: call.stall())
    flags = (
        "run",
        "rollout",
        "--model",
        SMALL_MODEL,
        *upstream.flags,
        *SMALL,
        "--set",
        "upstream.concurrency=1",
    )
    process = start_oczy(tmp_path / "home", *flags, env=server.env)
    wait_for(lambda: len(upstream.calls) > 6)
    planned = lambda: json.loads(oczy(tmp_path / "home", *flags, "--dry-run", "--json").stdout)  # noqa: E731
    wait_for(lambda: planned()["estimate"]["cached_calls"] == 6)
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    answered = [call.body for call in upstream.calls[:6]]
    upstream.reset()
    upstream.script = parrot
    done = oczy(tmp_path / "home", *flags, env=server.env)
    assert done.returncode == 0 and "reads each of its answers" in done.stdout, done.stderr
    assert upstream.calls and not [call for call in upstream.calls if call.body in answered]


@pytest.mark.slow
def test_the_whole_loop_in_front_of_llama_server(small_model, tmp_path, server):
    home, env = tmp_path / "home", server.env | KEY_ENV
    question, correction = (
        "What is the code word for Project Beta?",
        "Project Beta uses the code word walrus.",
    )
    with llama_server(small_model, tmp_path) as url:
        flags = ("--upstream", url, "--upstream-model", "small")
        done = oczy(home, "run", "--model", SMALL_MODEL, *flags, *SMALL, "--name", "base", env=env)
        assert done.returncode == 0, done.stderr
        sizes = query(home, "select min(len(hidden)), min(len(logprobs)) > 0, min(answer) != '' from traces")
        assert sizes.rows == [(576, True, True)]

        with oczy_server(home, *flags, "--model", SMALL_MODEL, env=KEY_ENV, run=None) as served:
            wrong = served.answer(question, user="me", temperature=0)
            assert served.chat(question, wrong, correction, user="me").oczy["learned"]
            options = {"user": "me", "temperature": 0, "max_tokens": 40, "stream": True}
            *chunks, counts = served.chat(
                "Tell me Project Beta's code word.", stream_options={"include_usage": True}, **options
            )
            answer = "".join(each.choices[0].delta.content or "" for each in chunks)
            assert "walrus" in answer.lower() and "walrus" not in wrong and counts.usage.completion_tokens
            assert chunks[-1].oczy["note"] == correction and answer in [
                it.answer for it in served.turns("me")
            ]
            with pytest.raises(openai.BadRequestError, match="context"):
                served.chat("word " * 5000, model="vanilla")

        judged = oczy(home, "label", "served", "--judge", *flags, "--json", env=KEY_ENV)
        assert sum(json.loads(judged.stdout)[each] for each in ("corrected", "accepted")) == 1, judged.stderr
        refused = oczy(
            home, "label", "served", "--judge", *flags[:3], "x", env={"OCZY_UPSTREAM_API_KEY": "no"}
        )
        assert "check OCZY_UPSTREAM_API_KEY" in refused.stderr
    assert not files_with_the_key(home) and KEY not in done.stdout + done.stderr

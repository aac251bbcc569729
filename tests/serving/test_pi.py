"""Pi, a real coding agent, works through the endpoint. The model is scripted, and the memory is real."""

import json
import os
import shutil
import subprocess

import pytest
from servers import oczy_server
from support import SMALL_MODEL
from upstreams import chunk

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("pi"), reason="needs Pi")]
TASK, CORRECTION = "Set the staging port in app.ini.", "No, the staging port is always 8443 here."


def coder(call):
    """Reads the file, then puts in the port that the user's last message names, or a guess."""
    messages = call.body["messages"]
    last = max(at for at, each in enumerate(messages) if each["role"] == "user")
    results = [each["content"] for each in messages[last:] if each["role"] == "tool"]
    if len(results) > 1:
        return call.stream(chunk(content="Done."), chunk("stop"), b"data: [DONE]\n\n")
    port = 8443 if "8443" in json.dumps(messages[last]) else 9000
    edits = {"edits": [{"oldText": each.strip(), "newText": f"port = {port}"} for each in results]}
    function = {"name": "edit" if results else "read", "arguments": json.dumps({"path": "app.ini"} | edits)}
    called = {"index": 0, "id": f"call-{len(messages)}", "type": "function", "function": function}
    call.stream(chunk(tool_calls=[called]), chunk("tool_calls"), b"data: [DONE]\n\n")


def test_pi_edits_a_file_and_follows_a_correction_in_a_new_conversation(upstream, tmp_path):
    upstream.script, file = coder, tmp_path / "app.ini"

    def pi(*messages):
        file.write_text("port = 80\n")
        command = ["pi", "--offline", "--provider", "oczy", "--model", "oczy", "--tools", "read,edit", "-p"]
        env = os.environ | {"PI_CODING_AGENT_DIR": str(tmp_path), "PI_TELEMETRY": "0"}
        subprocess.run([*command, *messages], cwd=tmp_path, env=env, input="", check=True, timeout=300)
        return file.read_text()

    flags = ("--model", SMALL_MODEL, *upstream.flags, "--set", "upstream.patience=120")
    with oczy_server(tmp_path / "home", *flags, run=None) as served:
        provider = {"baseUrl": served.url, "api": "openai-completions", "apiKey": "none"}
        (tmp_path / "models.json").write_text(
            json.dumps({"providers": {"oczy": provider | {"models": [{"id": "oczy"}]}}})
        )
        assert pi(TASK) == "port = 9000\n"
        pi(TASK, CORRECTION)
        assert pi("Please put the port for staging into app.ini.") == "port = 8443\n"
        assert served.notes("default") == [CORRECTION]
        assert [turn.answer for turn in served.turns("default")] == ["Done."] * 4

"""What `oczy serve --upstream` adds to the first token: `python benchmarks/upstream_latency.py`.

The upstream is a stub on loopback that begins each answer after half a second, so it leaves oczy the cores,
as one on another machine does. Each message of the bundled reader's test chats goes, with its history, to
the stub alone and then through oczy, with the `openai` client. One user sends them all and keeps what is
learned, and the shared memory holds `--notes` generated facts.
"""

import argparse
import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import openai
from loopback import oczy_server
from recall import facts

from oczy.agent.matcher.matching import Matcher
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.memory import rows_of
from oczy.agent.memory.notes import Note, Origin
from oczy.core.resources import bundled
from oczy.core.seeding import shuffled

_FIRST_TOKEN_SECONDS = 0.5


class Stub(BaseHTTPRequestHandler):
    """It answers as the request's `metadata` says, so that oczy logs what the next history holds."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(_FIRST_TOKEN_SECONDS)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for delta, ending in ({"content": body["metadata"]["answer"]}, None), ({}, "stop"):
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_: object) -> None:
        pass


def requests(chats: int) -> Iterator[tuple[list[Any], str]]:
    """The messages of each request, and its answer. A chat ends with one of its labelled replies."""
    lines = (bundled("data") / "replies" / "test" / "assorted.jsonl").read_text("utf-8").splitlines()
    for line in shuffled(lines, "latency")[:chats]:
        chat, messages = json.loads(line), []
        reply = shuffled([each["text"] for each in chat["replies"]], "latency")[0]
        for request, answer in (*chat["turns"], (reply, "I see.")):
            messages.append({"role": "user", "content": request})
            yield list(messages), answer
            messages.append({"role": "assistant", "content": answer})


def first_token(client: openai.OpenAI, messages: list[Any], answer: str) -> tuple[float, Any]:
    started = time.perf_counter()
    stream = client.chat.completions.create(
        model="oczy", messages=messages, stream=True, metadata={"answer": answer}
    )
    next(stream)
    return time.perf_counter() - started, list(stream)[-1].to_dict().get("oczy")


def summary(added: list[float]) -> dict[str, int]:
    median, slow = np.percentile(added, [50, 95]) * 1000 if added else (0, 0)
    return {"n": len(added), "median_ms": round(median), "p95_ms": round(slow)}


def main(home: Path, chats: int, notes: int, flags: list[str]) -> None:
    known = [Note(at, "correction", *it[:2], origin=Origin()) for at, it in enumerate(facts(notes), 1)]
    if known:
        NoteFile(home / "memories" / "served" / "shared.sqlite").add(rows_of(known, Matcher()))
    added: dict[bool, list[float]] = {False: [], True: []}
    with ThreadingHTTPServer(("127.0.0.1", 0), Stub) as stub:
        threading.Thread(target=stub.serve_forever, daemon=True).start()
        alone = f"http://127.0.0.1:{stub.server_port}/v1"
        with oczy_server(home, "--upstream", alone, "--upstream-model", "stub", *flags) as through:
            direct, relayed = (
                openai.OpenAI(
                    base_url=url, api_key="none", http_client=openai.DefaultHttpxClient(trust_env=False)
                )
                for url in (alone, through)
            )
            for request in requests(chats):
                (base, _), (seconds, insight) = first_token(direct, *request), first_token(relayed, *request)
                assert not insight["failed"], insight
                added[insight["learned"]].append(seconds - base)
        stub.shutdown()
    kinds = {"all": added[False] + added[True], "taught_nothing": added[False], "became_a_note": added[True]}
    print(json.dumps({"shared_notes": notes} | {name: summary(each) for name, each in kinds.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `oczy serve`.")
    parser.add_argument("--chats", type=int, default=60)
    parser.add_argument("--notes", type=int, default=0)
    given, others = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        main(Path(folder), given.chats, given.notes, others)

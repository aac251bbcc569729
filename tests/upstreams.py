"""Upstream servers on loopback: a scripted one for the faults, and llama.cpp's own."""

import json
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from copy import copy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from servers import free_port
from support import wait_for

KEY = "sk-upstream/7f3a9c"
KEY_ENV = {"OCZY_UPSTREAM_API_KEY": KEY}


def completion(text, ending="stop", id="up-1", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": ending,
    }
    return {"id": id, "object": "chat.completion", "created": 1, "model": "big-2", "choices": [choice]}


def chunk(ending=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": ending}]
    return f"data: {json.dumps({'id': 'up-1', 'choices': choices}, ensure_ascii=False)}\n\n".encode()


class Call(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(copy(self))  # it goes on to the next call of its connection
        with suppress(ConnectionError):
            self.server.script(self)

    @property
    def asked(self):
        return self.body["messages"][-1]["content"]

    def send(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self._head(status, {"Content-Type": "application/json", "Content-Length": len(data)} | headers)
        self.wfile.write(data)

    def stream(self, *pieces, end=True):
        self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for piece in (*pieces, *[b""] * end):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.close_connection = not end

    def stall(self):
        """Until the caller hangs up."""
        self.close_connection = True
        with suppress(ConnectionError):
            self.connection.recv(1)
        self.server.hung_up.set()

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class Scripted(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Call)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ("--upstream", self.url, "--upstream-model", "big")
        self.overrides = (f"upstream.url={self.url}", "upstream.model=big")
        self.reset()

    def reset(self):
        self.calls, self.hung_up = [], threading.Event()
        self.script = lambda call: call.send(completion("It is rook."))

    def in_turn(self, *scripts):
        """The last goes on."""
        left = list(scripts)
        self.script = lambda call: (left.pop(0) if len(left) > 1 else left[0])(call)


@contextmanager
def scripted():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def llama_server(model, folder):
    if not (program := shutil.which("llama-server")):
        pytest.skip("needs llama-server")
    port = free_port()
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", port, "--api-key", KEY, "--jinja"]
    command += ["-c", 4096, "-np", 2, "-t", 1]
    with (
        (folder / "llama-server.log").open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):

        def healthy():
            assert process.poll() is None, (folder / "llama-server.log").read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

        try:
            wait_for(healthy)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def files_with_the_key(folder):
    return [path for path in folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

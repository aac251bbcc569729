"""The endpoint in a thread of this process, in front of an upstream server and on the fake encoders."""

import os
import socket
import threading
from contextlib import contextmanager
from unittest.mock import patch

import uvicorn
from servers import Served
from support import faking_the_model, wait_for
from upstreams import KEY_ENV

from oczy.pipeline.configure import Request
from oczy.serving.access import Access
from oczy.serving.app import create_app
from oczy.serving.launch import Server, opened


@contextmanager
def relaying(folder, overrides, **access):
    (model := folder / "fake.gguf").write_bytes(b"GGUF")
    request = Request(model=str(model), logs="served", overrides=overrides)
    with (
        faking_the_model(),
        patch.dict(os.environ, KEY_ENV),
        opened(folder / "home", request) as (service, relay),
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = create_app(service, relay, Access(**access))
        server = Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=60))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            wait_for(lambda: server.started)
            served = Served(folder / "home", None, f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
            served.service, served.server = service, server
            yield served
        finally:
            server.should_exit = True
            thread.join()

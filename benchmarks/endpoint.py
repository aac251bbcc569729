"""`oczy serve` beside `llama-server` on the same file and threads, at 1 and 8 clients; see docs/speed.md.

Clients hold model-written chats through the `openai` client, with greedy answers of up to 64 tokens.
As `oczy`, the endpoint also recalls, reads each reply and learns; as `vanilla`, it only logs.
"""

import argparse
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from shutil import which
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import openai
from loopback import llama_server, oczy_server

from oczy.core.cores import usable_cores
from oczy.core.resources import bundled
from oczy.core.seeding import shuffled
from oczy.core.settings import ModelSettings, ServeSettings
from oczy.model.llamacpp.source import resolve_model

_CLIENTS = (1, 8)
_MAX_TOKENS = 64


class Timed(NamedTuple):
    first_token: float
    tokens: int


def chats(count: int) -> list[tuple[str, str]]:
    """A request, and the reply that its user sends next."""
    lines = (bundled("data") / "replies" / "test" / "assorted.jsonl").read_text("utf-8").splitlines()
    drawn = map(json.loads, shuffled(lines, "endpoint")[:count])
    return [(it["turns"][0][0], shuffled(it["replies"], "endpoint")[0]["text"]) for it in drawn]


def hold(client: openai.OpenAI, model: str, user: int, said: Sequence[str]) -> list[Timed]:
    messages: list[Any] = []
    timed = []
    for text in said:
        messages.append({"role": "user", "content": text})
        started, pieces = time.perf_counter(), []
        for chunk in client.chat.completions.create(
            model=model,
            messages=messages,
            user=str(user),
            temperature=0,
            max_tokens=_MAX_TOKENS,
            stream=True,
            stream_options={"include_usage": True},
        ):
            if chunk.choices and (piece := chunk.choices[0].delta.content):
                pieces.append((time.perf_counter() - started, piece))
            if chunk.usage and pieces:
                timed.append(Timed(pieces[0][0], chunk.usage.completion_tokens))
        messages.append({"role": "assistant", "content": "".join(piece for _, piece in pieces)})
    return timed


def measure(server: AbstractContextManager[str], model: str, clients: int, count: int) -> dict[str, float]:
    warm_up, *said = chats(count + 1)
    with server as url, ThreadPoolExecutor(clients) as pool:
        http = openai.DefaultHttpxClient(trust_env=False)
        talk = partial(hold, openai.OpenAI(base_url=url, api_key="none", http_client=http), model)
        talk(count, warm_up)
        started = time.perf_counter()
        timed = [each for chat in pool.map(talk, range(count), said) for each in chat]
        seconds = time.perf_counter() - started
    return {
        "tokens_a_second": round(sum(each.tokens for each in timed) / seconds, 1),
        "first_token_ms": round(1000 * median(each.first_token for each in timed)),
    }


def main() -> None:
    parser, own = argparse.ArgumentParser(description=__doc__), ServeSettings()
    parser.add_argument("--model", default=ModelSettings().source, metavar="M")
    parser.add_argument("--chats", type=int, default=16, metavar="N")
    given = parser.parse_args()
    if not which("llama-server"):
        parser.error("llama-server is not on the path")
    path = resolve_model(ModelSettings(source=given.model))
    flags = ["--threads", str(usable_cores()), "--parallel", str(own.slots), "--ctx-size", str(own.context)]
    for clients in _CLIENTS:
        results = {"llama-server": measure(llama_server(path, *flags), "any", clients, given.chats)}
        for model in ("vanilla", "oczy"):
            with TemporaryDirectory() as home:
                server = oczy_server(Path(home), "--model", str(path))
                results[model] = measure(server, model, clients, given.chats)
        print(json.dumps({"clients": clients} | results), flush=True)


if __name__ == "__main__":
    main()

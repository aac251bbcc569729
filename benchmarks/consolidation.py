"""The time and memory of `oczy consolidate`, and what its adapter answers at the endpoint with no note left.

A user corrects `oczy serve` on facts of the `test` split, in a home of its own. Each step is a command.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from loopback import oczy_server

from oczy.core.resources import bundled
from oczy.core.settings import BenchSettings, Settings
from oczy.experiment.cases import read_facts
from oczy.stages.bench.weights_cases import User, fact_users
from oczy.store.runs import default_home

_OCZY = [sys.executable, "-m", "oczy"]
_USER = "benchmark"


@contextmanager
def served(*flags: str) -> Iterator[httpx.Client]:
    with (
        oczy_server(default_home(), *flags) as url,
        httpx.Client(base_url=url, timeout=600, trust_env=False) as client,
    ):
        yield client


def chat(client: httpx.Client, said: Sequence[str], max_tokens: int) -> str:
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
    body = {"model": "oczy", "user": _USER, "messages": messages, "max_tokens": max_tokens}
    answer = client.post("/chat/completions", json=body).raise_for_status().json()
    return str(answer["choices"][0]["message"]["content"])


def consolidate() -> dict[str, Any]:
    command, started = [*_OCZY, "consolidate", "--user", _USER, "--name", "timed", "--json"], time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        run = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return {
        "minutes": round((time.monotonic() - started) / 60, 1),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 1),
        "stage_seconds": {each["stage"]: round(each["seconds"]) for each in run["stages"]},
        "passed": run["passed"],
        "gate": run["reason"],
    }


def passed_without_notes(user: User) -> dict[str, str]:
    with served("--adapter", "timed") as client:
        client.delete("/memory", params={"user": _USER}).raise_for_status()
        results = {
            category: [
                probe.passes(chat(client, [probe.request], BenchSettings().answer_tokens))
                for probe in user.probes
                if probe.category == category
            ]
            for category in ("same_question", "paraphrase")
        }
    return {category: f"{sum(own)} of {len(own)}" for category, own in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=bundled("data") / "bench/facts.jsonl", metavar="FILE")
    parser.add_argument("--facts", type=int, default=50, metavar="N")
    given = parser.parse_args()
    user = next(fact_users(read_facts(given.data), Settings(split="test", limit=given.facts)))
    with TemporaryDirectory() as home:
        os.environ["OCZY_HOME"] = home
        with served() as client:
            for said in user.told:
                chat(client, said, max_tokens=1)
        print(json.dumps(timed := consolidate()), flush=True)
        if timed["passed"]:
            print(json.dumps(passed_without_notes(user)))


if __name__ == "__main__":
    main()

"""Time and peak memory of a run on logs, by dataset size: `python benchmarks/logs_scale.py 10000 100000`.

The logs are generated, every turn is labelled, and seeded noise of the default model's width stands in for
the model's states. So this measures all that happens around the model, and says nothing about accuracy.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from oczy.configure import Request
from oczy.logs.importing import import_logs
from oczy.logs.reading import Pass
from oczy.model.calls import Vector
from oczy.model.usage import Usage
from oczy.pipeline import Pipeline
from oczy.sources import Sources

WIDTH, VOCABULARY, TURNS_PER_CONVERSATION = 960, 20_000, 5


class StandIn:
    identity, usage = "stand-in", Usage()

    def __init__(self) -> None:
        self._noise = np.random.default_rng(0)

    def read(self, runs: Sequence[Sequence[Pass]], layers: Sequence[float]) -> Iterator[list[list[Vector]]]:
        shape = (len(layers), WIDTH)
        for run in runs:
            yield [[self._noise.standard_normal(shape, np.float32) for _ in one] for one in run]

    def drop_cached_calls(self) -> None:
        pass

    def count(self, text: str) -> int:
        return len(text) // 4

    def clip(self, text: str, tokens: int) -> str:
        return text[: 4 * tokens]


def write_logs(path: Path, turns: int) -> None:
    """Words follow Zipf's law, so that many requests are alike, as real ones are."""
    chance = np.random.default_rng(0)

    def text(words: int) -> str:
        return " ".join(f"w{rank % VOCABULARY}" for rank in chance.zipf(1.2, chance.integers(1, 2 * words)))

    with path.open("w") as file:
        for number in range(turns):
            corrected = chance.random() < 0.3
            turn = {
                "conversation_id": f"c{number // TURNS_PER_CONVERSATION}",
                "request": text(15),
                "answer": text(40),
                "reply": "No, " * (chance.random() < (0.5 if corrected else 0.05)) + text(12),
                "outcome": "corrected" if corrected else "accepted",
            }
            print(json.dumps(turn), file=file)


def measure(turns: int, folder: Path) -> dict[str, dict[str, float]]:
    steps = {}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        steps[name] = {
            "seconds": round(time.monotonic() - started, 1),
            "peak_gb_so_far": round(peak / 1e9, 2),
        }

    write_logs(folder / "logs.jsonl", turns)
    (folder / "model.gguf").write_bytes(b"GGUF")
    with timed("import"):
        import_logs(folder / "home", "bench", [folder / "logs.jsonl"])
    pipeline = Pipeline(Request(model=str(folder / "model.gguf"), logs="bench"), folder / "home")
    with patch.object(Sources, "model", lambda *_: nullcontext(StandIn())), pipeline.recording():
        for stage in pipeline.stages:
            with timed(stage.name):
                pipeline.resolve(stage)
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turns", type=int, nargs="+")
    sizes = parser.parse_args().turns
    if len(sizes) > 1:  # each in a process of its own, which has its own peak
        for size in sizes:
            subprocess.run([sys.executable, __file__, str(size)], check=True)
        return
    with TemporaryDirectory() as folder:
        print(json.dumps({"turns": sizes[0], "steps": measure(sizes[0], Path(folder))}))


if __name__ == "__main__":
    main()

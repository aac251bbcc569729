"""Time and peak memory of a run on logs, by dataset size: `python benchmarks/logs_scale.py 10000 100000`.

The logs are generated, every turn is labelled, and seeded noise of the default model's width stands in for
the model's states. So this measures all that happens around the model, and says nothing about accuracy.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scaling import Steps, run_sizes

from oczy.ingest.importing import import_logs
from oczy.model.calls import Vector
from oczy.model.llamacpp.backend import LlamaCpp
from oczy.model.seams import Pass, Usage
from oczy.pipeline.configure import Request
from oczy.pipeline.runner import Pipeline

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

    close = drop_cached_calls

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


def measure(turns: int, folder: Path) -> dict[str, Any]:
    steps = Steps()
    write_logs(folder / "logs.jsonl", turns)
    (folder / "model.gguf").write_bytes(b"GGUF")
    with steps.timed("import"):
        import_logs(folder / "home", "bench", [folder / "logs.jsonl"])
    pipeline = Pipeline(Request(model=str(folder / "model.gguf"), logs="bench"), folder / "home")
    with patch.object(LlamaCpp, "open", lambda *_: StandIn()):
        steps.run(pipeline)
    return {"steps": steps.figures}


if __name__ == "__main__":
    run_sizes(__doc__, "turns", measure)

"""Time and peak memory of a run, by the curriculum's size: `python benchmarks/curriculum_scale.py 1 10`.

The word-sense curriculum is copied so many times, with new terms. Only llama.cpp's passes are replaced:
the answer is mostly the note, and the states are noise. Their time would follow the tokens, as counted.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scaling import peak_gb, run_sizes

from oczy.core.resources import bundled
from oczy.model.calls import Completion
from oczy.model.llamacpp.batching import Batcher, Task, Tokens
from oczy.model.llamacpp.llama import Llama
from oczy.pipeline.configure import Request
from oczy.pipeline.runner import Pipeline

_HEEDED = 0.9


class StandIn(Batcher):
    tokens = 0

    def __init__(self, llama: Llama) -> None:
        super().__init__(llama)
        self._noise = np.random.default_rng(0)

    def run(self, chunk: Sequence[Tokens], task: Task) -> list[Completion]:
        return [self._complete(tokens.ids[tokens.preamble :], task) for tokens in chunk]

    def _complete(self, ids: Sequence[int], task: Task) -> Completion:
        StandIn.tokens += len(ids)
        note = b"".join(map(self._llama.piece, ids)).decode(errors="replace").partition("\nA: ")[2]
        text = note.partition("\n")[0] if self._noise.random() < _HEEDED else ""
        hidden = self._noise.standard_normal(len(task.layers) * self._llama.width, np.float32)
        return Completion(text or "something else.", (-1.0,), False, hidden)


def write_curriculum(folder: Path, copies: int) -> None:
    folder.mkdir()
    for path in (bundled("data") / "curriculum").glob("*.json"):
        lesson_set = json.loads(path.read_bytes())
        lesson_set["episodes"] = [_copy(each, n) for n in range(copies) for each in lesson_set["episodes"]]
        (folder / path.name).write_text(json.dumps(lesson_set))


def _copy(episode: dict[str, Any], number: int) -> dict[str, Any]:
    """A number on every long word makes the copy's requests its own."""

    def renamed(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: renamed(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        if key in ("id", "group"):
            return f"{value}-{number}"
        return (
            value
            if key in ("category", "match_mode", "teaches")
            else re.sub(r"\w{5,}", rf"\g<0>{number}", value)
        )

    return dict(renamed(episode))


def measure(copies: int, folder: Path) -> dict[str, Any]:
    write_curriculum(folder / "lessons", copies)
    pipeline = Pipeline(Request(curriculum=str(folder / "lessons")), folder / "home")
    with patch("oczy.model.llamacpp.local.Batcher", StandIn):
        records = pipeline.run_here().stages
    return {
        "seconds": {record.stage: round(record.seconds, 1) for record in records},
        "model_calls": sum(record.model_calls for record in records),
        "prompt_tokens": StandIn.tokens,
        "peak_gb": peak_gb(),
    }


if __name__ == "__main__":
    run_sizes(__doc__, "copies", measure)

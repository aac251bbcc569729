"""What the benchmarks of scale share: each size runs in a process of its own, which has its own peak."""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oczy.pipeline.runner import Pipeline


def peak_gb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return round(peak / 1e9, 2)


class Steps:
    def __init__(self) -> None:
        self.figures: dict[str, dict[str, float]] = {}

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.figures[name] = {"seconds": round(time.monotonic() - started, 1), "peak_gb_so_far": peak_gb()}

    def run(self, pipeline: Pipeline) -> None:
        with pipeline.recording():
            for stage in pipeline.stages:
                with self.timed(stage.name):
                    pipeline.resolve(stage)


def run_sizes(description: str | None, unit: str, measure: Callable[[int, Path], dict[str, Any]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(unit, type=int, nargs="+")
    sizes = getattr(parser.parse_args(), unit)
    if len(sizes) > 1:
        for size in sizes:
            subprocess.run([sys.executable, sys.argv[0], str(size)], check=True)
        return
    with TemporaryDirectory() as folder:
        print(json.dumps({unit: sizes[0], **measure(sizes[0], Path(folder))}))

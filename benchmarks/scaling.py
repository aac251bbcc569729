"""What the benchmarks of scale share: each size runs in a process of its own, which has its own peak."""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


def peak_gb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return round(peak / 1e9, 2)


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

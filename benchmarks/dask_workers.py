"""Dask with two one-core workers against one, and against a single process, on the `encode` stage of logs.

Each is a command in a home of its own. Its time includes starting Prefect, the workers and the model.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oczy.core.settings import ModelSettings

_SETUPS = {
    "one_worker": ("dask.workers=1", "model.threads=1"),
    "two_workers": ("dask.workers=2", "model.threads=1"),
    "one_process_two_threads": ("model.threads=2",),
}


def timed(logs: Path, model: str, overrides: tuple[str, ...]) -> dict[str, Any]:
    with TemporaryDirectory() as home:

        def oczy(*arguments: str) -> Any:
            command, env = (
                [sys.executable, "-m", "oczy", *arguments, "--json"],
                os.environ | {"OCZY_HOME": home},
            )
            return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)

        oczy("import", str(logs), "--name", "logs")
        started = time.monotonic()
        run = oczy("run", "encode", "--logs", "logs", "--model", model, *(f"--set={it}" for it in overrides))
        return {
            "seconds": round(time.monotonic() - started, 1),
            "model_calls": run["stages"][0]["model_calls"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--model", default=ModelSettings().source, metavar="M")
    given = parser.parse_args()
    results = {name: timed(given.logs, given.model, overrides) for name, overrides in _SETUPS.items()}
    ratio = results["one_worker"]["seconds"] / results["two_workers"]["seconds"]
    print(json.dumps(results | {"two_workers_vs_one": round(ratio, 2)}))


if __name__ == "__main__":
    main()

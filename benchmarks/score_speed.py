"""`oczy score` beside an earlier commit's, on the same logs: `python benchmarks/score_speed.py crd.jsonl`.

Each runs as a command, in a home of its own, with its models already fetched. The earlier one needs a run's
critic. Its time does not depend on how good that is, so one is trained beforehand on a few turns, untimed.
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

from labelled_replies import bundled_part

from oczy.core.resources import PACKAGE


def oczy(tree: Path, home: Path, *arguments: object) -> Any:
    command = [sys.executable, "-m", "oczy", *map(str, arguments), "--json"]
    environment = os.environ | {"OCZY_HOME": str(home)}
    return json.loads(
        subprocess.run(command, cwd=tree, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def timed(tree: Path, home: Path, logs: Path, *flags: str) -> dict[str, float]:
    oczy(tree, home, "import", logs, "--name", "logs")
    started = time.monotonic()
    turns = oczy(tree, home, "score", "logs", *flags)["turns"]
    seconds = time.monotonic() - started
    return {"turns": turns, "seconds": round(seconds, 1), "turns_a_second": round(turns / seconds, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--against", default="49dbe10", metavar="COMMIT")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder, here, logs = Path(scratch), PACKAGE.parent, given.logs.resolve()
        earlier, few = folder / "earlier", folder / "few.jsonl"
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", here, earlier], check=True)
        subprocess.run(["git", "checkout", "--quiet", given.against], cwd=earlier, check=True)
        turns = (
            it.exchange._asdict() | {"outcome": "corrected" if it.corrected else "accepted"}
            for it in bundled_part("dev")[::20]
        )
        few.write_text("".join(json.dumps(turn) + "\n" for turn in turns))
        for tree, home in ((earlier, folder / "theirs"), (here, folder / "ours")):
            oczy(tree, home, "import", few, "--name", "few")
        oczy(earlier, folder / "theirs", "run", "critic", "--logs", "few", "--name", "few")
        oczy(here, folder / "ours", "score", "few")
        ours = timed(here, folder / "ours", logs)
        theirs = timed(earlier, folder / "theirs", logs, "--run", "few")
    print(
        json.dumps(
            {"now": ours, given.against: theirs, "ratio": round(theirs["seconds"] / ours["seconds"], 1)}
        )
    )


if __name__ == "__main__":
    main()

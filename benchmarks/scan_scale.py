"""Time and peak memory of a scan, outside the model: `python benchmarks/scan_scale.py 10000 100000`.

The logs repeat data/replies/train over half a year. A stand-in gives the labels as scores, and as subjects
noise around a vector for each conversation of that data. With OCZY_PAGE set, the page is copied there.
"""

import json
import os
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from labelled_replies import bundled_part
from scaling import Steps, run_sizes

from oczy.core.replies import REPLY_KINDS
from oczy.core.turns import Exchange
from oczy.critic.reader import replies
from oczy.ingest.importing import import_logs
from oczy.pipeline.configure import Request, scanning
from oczy.pipeline.pages import write_report
from oczy.pipeline.runner import Pipeline

WIDTH, TURNS_PER_CONVERSATION, DAYS, CORRECTED = 384, 5, 182, 0.15
REPLIES = bundled_part("train")


class StandIn:
    def __init__(self) -> None:
        self._noise = np.random.default_rng(0)
        self._known = {each.exchange: each for each in REPLIES}
        self._centres = self._noise.standard_normal((int(REPLIES[-1].group) + 1, WIDTH), np.float32)

    def read(self, exchanges: Sequence[Exchange], done: Callable[[int], object]) -> list[replies.Reading]:
        done(len(exchanges))
        return list(map(self._reading, exchanges))

    def _reading(self, exchange: Exchange) -> replies.Reading:
        known = self._known[exchange]
        subject = self._centres[int(known.group)] + 0.8 * self._noise.standard_normal(WIDTH, np.float32)
        kinds = {kind: float(kind == known.kind) for kind in REPLY_KINDS}
        return replies.Reading(float(known.corrected), kinds, False, subject / np.linalg.norm(subject))


def write_logs(path: Path, turns: int) -> None:
    chance = np.random.default_rng(0)
    pools = [
        [it for it in REPLIES if it.corrected == outcome and it.exchange.answer] for outcome in (False, True)
    ]
    with path.open("w") as file:
        for number in range(turns):
            pool, conversation = pools[chance.random() < CORRECTED], number // TURNS_PER_CONVERSATION
            turn = pool[int(len(pool) * chance.random() ** 2)].exchange._asdict() | {
                "conversation_id": f"c{conversation}",
                "created_at": str(date(2026, 6, 1) + timedelta(DAYS * number // turns)),
                "team": f"team {conversation % 7}",
                "user": f"user {chance.integers(turns // 20 + 1)}",
            }
            print(json.dumps(turn), file=file)


def measure(turns: int, folder: Path) -> dict[str, Any]:
    write_logs(folder / "logs.jsonl", turns)
    steps, home = Steps(), folder / "home"
    with steps.timed("import"):
        import_logs(home, "bench", [folder / "logs.jsonl"])
    with steps.timed("inputs"):
        pipeline = Pipeline(scanning(Request(logs="bench"), ["team", "user"]), home).check_inputs()
    with patch.object(replies, "Reader", StandIn):
        steps.run(pipeline)
    page = write_report(home, None, Path(os.environ.get("OCZY_PAGE") or folder / "page.html"))
    return {"steps": steps.figures, "page_kb": page.stat().st_size // 1000}


if __name__ == "__main__":
    run_sizes(__doc__, "turns", measure)

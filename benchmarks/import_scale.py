"""Time and peak memory of `oczy import` in each shape: `python benchmarks/import_scale.py 50000 200000`.

Conversations have five turns, of 15 words asked and 40 answered. Their records are spread over four files,
in no order. Each import is a process of its own, and its time includes starting that.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from openpyxl import Workbook

TURNS_PER_CONVERSATION, FILES = 5, 4
Record = dict[str, Any]


def messages(number: int, count: int) -> list[Record]:
    chance = random.Random(number)
    return [
        {"role": role, "content": " ".join(f"w{word}" for word in chance.choices(range(5000), k=words))}
        for role, words in [("user", 15), ("assistant", 40)] * count
    ]


def stamp(number: int, turn: int, seconds: int = 0) -> str:
    return (datetime(2026, 1, 1) + timedelta(seconds=number + 60 * turn + seconds)).isoformat()


def whole(number: int, turn: int) -> Iterator[Record]:
    if turn == 0:
        yield {"id": number, "messages": messages(number, TURNS_PER_CONVERSATION)}


def row(number: int, turn: int) -> Iterator[Record]:
    request, answer = (each["content"] for each in messages(number, turn + 1)[-2:])
    yield {"session_id": number, "timestamp": stamp(number, turn), "prompt": request, "response": answer}


def single(number: int, turn: int) -> Iterator[Record]:
    for seconds, message in enumerate(messages(number, turn + 1)[-2:]):
        yield {"thread_id": number, "created_at": stamp(number, turn, seconds), **message}


def unnamed_call(number: int, turn: int) -> Iterator[Record]:
    *sent, answer = messages(number, turn + 1)
    yield {"timestamp": stamp(number, turn), "messages": sent, "response": {"choices": [{"message": answer}]}}


def call(number: int, turn: int) -> Iterator[Record]:
    yield from (each | {"session_id": number} for each in unnamed_call(number, turn))


def span(number: int, turn: int) -> Iterator[Record]:
    *sent, answer = messages(number, turn + 1)
    attributes = {
        "gen_ai.conversation.id": number,
        "gen_ai.input.messages": json.dumps(sent),
        "gen_ai.output.messages": json.dumps([answer]),
    }
    ids = {"trace_id": f"{number}-{turn}", "span_id": "1"}
    yield ids | {"start_time": stamp(number, turn), "attributes": attributes}


SHAPES: dict[str, Callable[[int, int], Iterator[Record]]] = {
    "conversations": whole,
    "turns": row,
    "workbook": row,
    "messages": single,
    "calls": call,
    "calls-without-ids": unnamed_call,
    "spans": span,
}


def write(shape: str, turns: int, folder: Path) -> None:
    order = list(range(turns))
    random.Random(0).shuffle(order)
    for part in range(FILES):
        own = order[part::FILES]
        records = (each for at in own for each in SHAPES[shape](*divmod(at, TURNS_PER_CONVERSATION)))
        if shape == "workbook":
            sheet = (book := Workbook(write_only=True)).create_sheet()
            sheet.append(list(next(row(0, 0))))
            for record in records:
                sheet.append(list(record.values()))
            book.save(folder / f"{part}.xlsx")
        else:
            with (folder / f"{part}.jsonl").open("w") as file:
                file.writelines(json.dumps(record) + "\n" for record in records)


def measure(shape: str, turns: int, folder: Path) -> Record:
    (logs := folder / "logs").mkdir()
    write(shape, turns, logs)
    command = [sys.executable, "-m", "oczy", "import", str(logs), "--name", "bench", "--json"]
    started = time.monotonic()
    with subprocess.Popen(
        command, env=os.environ | {"OCZY_HOME": str(folder)}, stdout=subprocess.PIPE
    ) as job:
        assert job.stdout
        report = json.load(job.stdout)
        usage = os.wait4(job.pid, 0)[2]
    if (report["turns"], report["conversations"]) != (turns, turns // TURNS_PER_CONVERSATION):
        raise SystemExit(f"{shape}: {report['turns']} turns in {report['conversations']} conversations")
    return {
        "file_mb": round(sum(each.stat().st_size for each in logs.iterdir()) / 1e6),
        "seconds": round(time.monotonic() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turns", type=int, nargs="+")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        for turns in arguments.turns:
            with TemporaryDirectory() as folder:
                figures = measure(shape, turns, Path(folder))
            print(json.dumps({"shape": shape, "turns": turns, **figures}), flush=True)


if __name__ == "__main__":
    main()

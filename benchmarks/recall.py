"""Times recall and learning in a large memory: `python benchmarks/recall.py [NOTES]`.

The notes are generated facts, about subjects that share words, so that each request has close rivals.
Recall is `Agent.prepare` on a new request, with the check of the file that the endpoint makes first.
"""

import sys
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from oczy.agent.agent import Agent
from oczy.agent.matcher.matching import Matcher
from oczy.agent.memories import Memories
from oczy.agent.memory.file import NoteFile
from oczy.agent.memory.memory import Memory, rows_of
from oczy.agent.memory.notes import Note
from oczy.core.resources import bundled
from oczy.core.seeding import rng
from oczy.core.settings import Settings
from oczy.core.textfile import read_json
from oczy.critic.reader.bundled import bundled_reader
from oczy.experiment.questions import load_questions
from oczy.model.calls import Message

_TIMED = 100


def facts(count: int) -> list[tuple[str, str, str]]:
    """Each one's request, note and paraphrase."""
    chance, made = rng("recall"), []
    for kind in read_json(bundled("data") / "notes" / "templates.json")["kinds"]:
        subjects = {f"{one} {other.split()[-1]}" for one, other in product(kind["subjects"], repeat=2)}
        for subject, attribute in product(sorted(subjects), kind["attributes"]):
            request, other = (it.format(subject=subject) for it in chance.sample(attribute["questions"], 2))
            made.append((request, f"It is {chance.choice(attribute['values'])}.", other))
    return chance.sample(made, count)


def timed(title: str, work: Callable[[str], object], requests: list[str]) -> None:
    seconds = []
    for request in requests:
        started = time.perf_counter()
        work(request)
        seconds.append(time.perf_counter() - started)
    median, slow = np.percentile(seconds, [50, 95]) * 1000
    print(f"{title}: median {median:.0f} ms, 95th percentile {slow:.0f} ms (n = {len(requests)})")


def main(count: int, home: Path) -> None:
    settings, matcher, read = Settings(), Matcher(), bundled_reader()
    known = facts(count + _TIMED)
    notes = [Note(at, "correction", *fact[:2]) for at, fact in enumerate(known[:count], 1)]
    file = NoteFile(home / "memories" / "bench" / "shared.sqlite")
    file.add(rows_of(notes, matcher))
    memories = Memories(
        home, "bench", lambda own: Agent(settings, Memory(settings.agent, matcher, file=own), matcher, read)
    )

    def recall(request: str) -> None:
        memories.agent(None).prepare([Message("user", request)])

    def write(request: str) -> None:
        with memories.changing(None) as agent:
            assert agent.memory is not None
            agent.memory.write("correction", request, "It is something new.")

    print(f"{count:,} notes in {file.path.stat().st_size / 1e6:.0f} MB")
    timed("opening", lambda _: memories.agent(None), [""])
    recall(known[-1][2])  # loads the matcher
    timed("recall of a paraphrase", recall, [fact[2] for fact in known[:_TIMED]])
    timed("recall of an unrelated question", recall, [it.request for it in load_questions("general", _TIMED)])
    timed("writing a note", write, [fact[0] for fact in known[count:]])


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(folder))

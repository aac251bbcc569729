"""Each user's agent, kept in a file that is replaced whole after every change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from oczy.agent.agent import Agent
from oczy.agent.saved import load_agent, save_agent
from oczy.store.digests import digest
from oczy.store.locks import locked

_AGENTS_AT_HAND = 64


class Memories:
    """The file is the truth, so several servers may share one."""

    def __init__(self, home: Path, name: str, new_agent: Callable[[], Agent], basis: str) -> None:
        self._home, self._folder = home, home / "memories" / name
        self._new_agent, self._basis = new_agent, basis
        self._loaded = lru_cache(_AGENTS_AT_HAND)(self._load)

    def agent(self, user: str) -> Agent:
        """To read from."""
        path = self._file(user)
        try:
            stat = path.stat()
            return self._loaded(path, (stat.st_ino, stat.st_mtime_ns, stat.st_size))
        except FileNotFoundError:
            return self._new_agent()

    @contextmanager
    def changing(self, user: str) -> Iterator[Agent]:
        path = self._file(user)
        with locked(self._home, "memories"):
            agent = self._load(path) if path.exists() else self._new_agent()
            yield agent
            save_agent(agent, path, self._basis)

    def notes(self, user: str) -> list[dict[str, Any]]:
        """What can be recalled, oldest first."""
        memory = self.agent(user).memory
        if memory is None:
            return []
        return [
            {
                "id": each,
                "object": "note",
                "request": fact.request,
                "note": (memory.traces.get(each) or memory.summaries[each]).text,
                "strength": round(fact.strength, 4),
                "consolidated": each in memory.summaries,
            }
            for each, fact in memory.facts.items()
        ]

    def erase_note(self, user: str, note: int) -> bool:
        if note not in (each["id"] for each in self.notes(user)):
            return False
        with self.changing(user) as agent:
            assert agent.memory is not None
            agent.memory.erase(note)
        return True

    def erase(self, user: str) -> None:
        """It does not open the file, so it also clears a damaged one."""
        path = self._file(user)
        with locked(self._home, "memories"):
            for each in (path, *self._folder.glob(f".{path.name}.*.tmp")):  # the latter, of a killed server
                each.unlink(missing_ok=True)

    def _file(self, user: str) -> Path:
        return self._folder / f"{digest(user)[:32]}.safetensors"

    def _load(self, path: Path, version: object = None) -> Agent:
        return load_agent(self._new_agent(), path, self._basis)

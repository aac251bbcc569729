"""The adapters that a server answers with. It follows their runs, so a night's new one needs no restart."""

from collections.abc import Sequence
from pathlib import Path

from oczy.agent.memories import Owner, whose
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.pipeline.adapters import Adapter, find_good_runs, good_runs, open_adapter
from oczy.store.runs import list_runs


class Adapters:
    def __init__(self, home: Path, names: Sequence[str], base: str) -> None:
        """`base` is the sha256 of the served model."""
        self._home, self._names, self._base = home, names, base
        self._by_owner: dict[Owner, Adapter] = {}
        self._seen = self._changed()
        runs = list_runs(home)
        for run in {it.id: it for name in names for it in find_good_runs(home, name, runs)}.values():
            adapter = self._checked(open_adapter(home, run))
            if other := self._by_owner.get(adapter.owner):
                both = f"runs {other.run.id} and {run.id} are both for {whose(adapter.owner)}"
                raise OczyError(f"--adapter: {both}; name one")
            self._take(adapter)

    def of(self, user: str) -> Adapter | None:
        """The user's own, or else the shared one. No gate has tested the two together."""
        if (changed := self._changed()) != self._seen:
            self._seen = changed
            self._follow()
        return self._by_owner.get(user) or self._by_owner.get(None)

    def _changed(self) -> int | None:
        """A record is renamed into place, which shows on its folder."""
        folder = self._home / "runs"
        return folder.stat().st_mtime_ns if folder.exists() else None

    def _follow(self) -> None:
        runs, before = list_runs(self._home), self._by_owner
        self._by_owner, known = {}, {each.run.id: each for each in before.values()}
        for run in (it for name in self._names for it in good_runs(name, runs)):
            if adapter := known.get(run.id):
                self._by_owner[adapter.owner] = adapter
                continue
            try:
                self._take(self._checked(open_adapter(self._home, run)))
            except OczyError as error:
                notice(f"The adapter of run {run.id} is not served: {error}")
                if run.consolidates and (last := before.get(run.consolidates[1])):
                    self._by_owner |= {last.owner: last} if good_runs(last.run.id, runs) else {}

    def _checked(self, adapter: Adapter) -> Adapter:
        if adapter.base != self._base:
            raise OczyError(
                f"--adapter: run '{adapter.run.name}' was made for another model file than the one served "
                f"({adapter.run.model}, as it was then); serve that one, or consolidate again"
            )
        return adapter

    def _take(self, adapter: Adapter) -> None:
        self._by_owner[adapter.owner] = adapter
        notice(f"Answering with the adapter of run {adapter.run.id}, made from {whose(adapter.owner)}.")

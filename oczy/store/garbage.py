"""`oczy gc`: removes what no run needs. It touches only what oczy names, and nothing that is in use."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from oczy.store.artifacts import read_manifest, stored_folders
from oczy.store.files import DamagedError
from oczy.store.locks import lock_file, locked_if_free, records_lock
from oczy.store.runs import Run, alive_lock, list_runs, record_file
from oczy.store.shard_lists import LIST, shard_files, shards_of

_SCRATCH = re.compile(r"(?P<lock>\w+-[0-9a-f]{24})(\..+)?")
_HALF_WRITTEN = f".*.{'[0-9a-f]' * 8}.tmp*"
_PAGES = f"{'[0-9]' * 8}-{'[0-9]' * 6}-??????.html"


class Garbage(NamedTuple):
    path: Path
    bytes: int
    why: str


def collect(home: Path, *, keep_last: int | None, dry_run: bool) -> list[Garbage]:
    """A run claims an artifact under `records_lock` and builds one under its key's, so both are held here."""
    if not home.is_dir():
        return []
    with records_lock(home), ExitStack() as stack:
        free: dict[str, bool] = {}

        def unused(lock: str | None) -> bool:
            if lock is not None and lock not in free:
                free[lock] = stack.enter_context(locked_if_free(home, lock))
            return lock is None or free[lock]

        runs = list_runs(home, on_damage=_refuse)
        found = [
            Garbage(path, _size(path), why)
            for path, why, lock in _candidates(home, runs, expired(runs, keep_last))
            if unused(lock) and path.exists()
        ]
        if not dry_run:
            for each in found:  # records come first, so none is left without its artifacts
                _remove(each.path, home)
    return found


def remove_leftovers(home: Path, shards: Path) -> None:
    """Call it under `records_lock`. Removes the calls, text and vectors that stopped runs left behind."""
    remove_scratch(home, ["*"])
    for folder in (shards, home / "reports"):
        for path in folder.glob(_HALF_WRITTEN):
            path.unlink()


def remove_scratch(home: Path, stages: Iterable[str]) -> None:
    """What stopped builds of these stages left to go on from."""
    for path in [each for stage in stages for each in (home / "tmp").glob(f"{stage}-*")]:
        if name := _SCRATCH.fullmatch(path.name):
            with locked_if_free(home, name["lock"]) as free:
                if free:
                    _remove(path, home)


def expired(runs: Sequence[Run], keep_last: int | None) -> list[Run]:
    """Of each schedule, the runs before its last `keep_last` good ones. A bad night displaces no good one."""
    if keep_last is None:
        return []
    newer_good: dict[object, int] = defaultdict(int)
    old = []
    for run in reversed(runs):
        if run.scheduled and run.status != "running" and all(each.erasure for each in run.invalidations):
            schedule = "" if run.name == run.id else run.name, run.consolidates
            if newer_good[schedule] >= keep_last:
                old.append(run)
            newer_good[schedule] += run.status == "completed"
    return old[::-1]


def _candidates(
    home: Path, runs: Sequence[Run], old: Sequence[Run]
) -> Iterator[tuple[Path, str, str | None]]:
    """Each with why it may go, and the lock that guards it."""
    old_ids = {run.id for run in old}
    kept = {run.id: run for run in runs if run.id not in old_ids}
    for run in old:
        yield record_file(home, run), f"expired run of '{run.name}'", None
    needed = {home / record.artifact for run in kept.values() for record in run.records}
    for folder in stored_folders(home):
        if folder not in needed:
            with suppress(DamagedError):
                read_manifest(folder)  # refuses a newer format
            yield folder, "no run uses it", f"{folder.parent.parent.name}-{folder.parent.name}"
    yield from ((path, "no run uses it", None) for path in _unused_shards(home, list(kept.values())))
    for path in sorted((home / "tmp").glob("*")):
        if name := _SCRATCH.fullmatch(path.name):
            yield path, "left by a stopped run", name["lock"]
    for folder in (home, home / "runs", home / "reports"):
        for path in sorted(folder.glob(_HALF_WRITTEN)):
            yield path, "left by a stopped run", None
    for run in runs:
        if run.status == "killed":
            yield lock_file(home, alive_lock(run)), "left by a stopped run", None
    for path in sorted((home / "reports").glob(_PAGES)):
        if path.stem not in kept:
            yield path, "its run is gone", None
    if not any(run.status == "running" for run in runs):
        for path in sorted((home / "models").glob(f"*{'[0-9a-f]' * 64}.gguf*")):
            yield path, "a copy of the model for Dask workers", None


def _unused_shards(home: Path, runs: Sequence[Run]) -> Iterator[Path]:
    """A dataset keeps them all while a run on it is under way, or its last one stopped while reading."""
    for folder in sorted((home / "datasets").glob("*/shards")):
        own = [run for run in runs if run.dataset == folder.parent.name]
        if any(run.status == "running" for run in own) or (own and not own[-1].stages):
            continue
        try:
            needed = {shard for run in own for it in run.stages for shard in shards_of(home / it.artifact)}
        except DamagedError:
            continue
        listing = (record for run in own for record in run.stages if record.stage in ("encode", "read"))
        if all((home / record.artifact / LIST).exists() for record in listing):
            yield from (shard for shard in shard_files(folder) if shard not in needed)
        yield from sorted(folder.glob(_HALF_WRITTEN))


def _refuse(error: DamagedError) -> NoReturn:
    raise DamagedError(f"{error}; what that run needs is unknown, so restore or delete the file first")


def _size(path: Path) -> int:
    """A scratch folder that is in use is never measured, so no file goes missing on the way."""
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _remove(path: Path, home: Path) -> None:
    """Deletes in place: on a full disk, there is no room to move anything aside first."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    if path.is_relative_to(home / "artifacts") and not any(path.parent.iterdir()):
        path.parent.rmdir()

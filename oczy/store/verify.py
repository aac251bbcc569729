"""`oczy verify`: reads every stored byte, and says what is damaged and which runs need it."""

from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from oczy.store.artifacts import open_artifact, stored_folders
from oczy.store.files import DamagedError
from oczy.store.runs import Run, list_runs


class Findings(NamedTuple):
    artifacts: int
    runs: int
    damage: list[tuple[str, list[Run]]]  # what is wrong, and the runs that need it


def verify(home: Path) -> Findings:
    found: dict[str, list[Run]] = {}
    runs = list_runs(home, on_damage=lambda error: found.setdefault(str(error), []))
    reread = cache(partial(open_artifact, reread=True))
    folders = stored_folders(home)
    for folder in folders:
        try:
            reread(folder)
        except DamagedError as error:
            if folder.exists():  # or else `gc` has just removed it
                found[str(error)] = []
    for run in runs:
        for record in run.records:
            try:
                record.open(home, reread)
            except DamagedError as error:
                found.setdefault(str(error), []).append(run)
    return Findings(len(folders), len(runs), list(found.items()))

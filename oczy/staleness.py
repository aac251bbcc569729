"""Why a stage's key is not in the store: what differs from the nearest earlier run."""

from collections.abc import Collection, Sequence
from pathlib import Path

from oczy.keys import Parts, changes
from oczy.store.artifacts import key_of, read_manifest
from oczy.store.files import DamagedError
from oczy.store.runs import Run


def why_missing(
    home: Path, stage: str, parts: Parts, runs: Sequence[Run], upstream: Collection[str]
) -> list[str]:
    """Nearest is the run that shares most of the `upstream` keys, and among equals the last in `runs`."""
    runs = [run for run in runs if run.dataset == parts.get("dataset")]
    earlier = [record for run in _by_likeness(runs, upstream) if (record := run.record(stage))]
    key = key_of(parts)
    if any(record.key == key for record in earlier):
        return ["its output was deleted"]
    for record in reversed(earlier):
        try:
            return list(changes(read_manifest(home / record.artifact)["key_parts"], parts))
        except DamagedError:
            continue
    return ["never built"]


def _by_likeness(runs: Sequence[Run], keys: Collection[str]) -> list[Run]:
    return sorted(runs, key=lambda run: sum(record.key in keys for record in run.stages))

"""Why a stage's key is not in the store: what differs from the nearest earlier run."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from oczy.pipeline.graph import Stage
from oczy.pipeline.keys import Parts, changes
from oczy.store.artifacts import key_of, read_manifest
from oczy.store.files import DamagedError
from oczy.store.runs import Run


def why_missing(
    home: Path, stage: Stage, parts: Parts, runs: Sequence[Run], upstream: Collection[str]
) -> list[str]:
    """Nearest is the run that shares most of the `upstream` keys, and among equals the last in `runs`."""
    runs = [run for run in runs if run.dataset == parts.get("dataset")]
    runs.sort(key=lambda run: sum(record.key in upstream for record in run.stages))
    earlier, key = [record for run in runs if (record := run.record(stage.name))], key_of(parts)
    if any(record.key == key for record in earlier):
        return ["its output was deleted"]
    for record in reversed(earlier):
        with suppress(DamagedError):
            old = read_manifest(home / record.artifact)["key_parts"]
            # Every kind of run has a stage named `metrics`; only one with the same inputs is comparable.
            if set(old["inputs"]) == set(stage.inputs):
                return list(changes(old, parts))
    return ["never built"]

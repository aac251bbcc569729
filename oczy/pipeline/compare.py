"""`oczy diff`: what differs between two runs, in what went into them and in what came out."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oczy.core.progress import notice
from oczy.core.settings import MetricsSettings, Settings
from oczy.metrics.compare import Measured, differences, measure
from oczy.pipeline.configure import flatten
from oczy.pipeline.graph import VIEWS, tables_in
from oczy.pipeline.keys import changes
from oczy.store.artifacts import read_manifest
from oczy.store.runs import Run


@dataclass(frozen=True)
class Comparison:
    settings: list[dict[str, Any]]  # name, a, b
    other_changes: list[str]
    groups: dict[str, int]  # a, b, shared
    verdicts: list[dict[str, Any]]  # those that differ: metric, subject, a, b
    metrics: list[dict[str, Any]]


def compare(home: Path, a: Run, b: Run) -> Comparison:
    settings = [Settings.model_validate(run.settings) for run in (a, b)]
    old, new = (flatten(each.model_dump(mode="json")) for each in settings)
    resampling = MetricsSettings(resamples=max(each.metrics.resamples for each in settings))
    first, second = (
        _measure(home, run, each.model_copy(update={"metrics": resampling}))
        for run, each in zip((a, b), settings, strict=True)
    )
    return Comparison(
        settings=[{"name": name, "a": old[name], "b": new[name]} for name in old if old[name] != new[name]],
        other_changes=list(_other_changes(home, a, b)),
        groups={"a": len(first.groups), "b": len(second.groups), "shared": len(first.groups & second.groups)},
        verdicts=[
            {"metric": key[0], "subject": key[1], "a": verdict, "b": second.verdicts[key]}
            for key, verdict in first.verdicts.items()
            if second.verdicts.get(key, verdict) != verdict
        ],
        metrics=differences(first, second),
    )


def _measure(home: Path, run: Run, settings: Settings) -> Measured:
    found = measure(tables_in(run.whole_folders(home, set().union(*VIEWS.values()))), settings)
    if not found.as_stored:
        notice(f"Run {run.name} stored other figures than the present SQL gives; those are not shown")
    return found


def _other_changes(home: Path, a: Run, b: Run) -> Iterator[str]:
    """What differs besides settings: the lessons, the model's bytes, the code, or a forced rebuild."""
    stages_of: dict[str, list[str]] = {}
    for first in a.stages:
        second = b.record(first.stage)
        if second is None or first.stage == "report":
            continue
        old, new = (read_manifest(home / record.artifact)["key_parts"] for record in (first, second))
        found = list(changes(old, {part: new[part] for part in new.keys() - {"settings", "inputs"}}))
        if first.key == second.key and first.artifact != second.artifact:
            found.append("a rebuild gave another output")
        for change in found:
            stages_of.setdefault(change, []).append(first.stage)
    return (f"{', '.join(stages)}: {change}" for change, stages in stages_of.items())

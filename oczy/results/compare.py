"""`oczy diff`: what differs between two runs, and each metric's difference with a paired interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oczy.configure import flatten
from oczy.keys import changes
from oczy.progress import notice
from oczy.results.database import connect, scan
from oczy.results.measure import measured
from oczy.results.views import Result
from oczy.settings import MetricsSettings, Settings
from oczy.store.artifacts import read_manifest
from oczy.store.runs import Run
from oczy.store.schemas import METRICS, TABLES

if TYPE_CHECKING:
    import pyarrow as pa

# A group has the same weight in a replicate of any run, so subtracting replicate by replicate is a bootstrap
# of the difference that pairs the groups which the runs share.
_DIFFERENCES = """
with cells as (
    select
        metric, subject, nullif(condition, '') as condition,
        metrics_a.cell as cell_a, metrics_b.cell as cell_b,
        metrics_a.value as a, metrics_b.value as b,
        metrics_a.n as n_a, metrics_b.n as n_b,
        case
            when metrics_a.cell is null then 'not measured in A'
            when metrics_b.cell is null then 'not measured in B'
            else coalesce('A: ' || metrics_a.reason, 'B: ' || metrics_b.reason)
        end as reason
    from metrics_a full join metrics_b using (metric, subject, condition)
),

spread as (
    select cell_a, quantile_cont(round(second.value - first.value, 10), [0.025, 0.975]) as bounds
    from cells
    join replicates_a as first on first.cell = cell_a
    join replicates_b as second on second.cell = cell_b and second.replicate = first.replicate
    where first.replicate > 0 and reason is null
    group by cell_a
)

select
    metric, subject, condition, a, b, round(b - a, 10) + 0 as difference,
    bounds[1] + 0 as ci_low, bounds[2] + 0 as ci_high, n_a, n_b, reason
from cells
left join spread using (cell_a)
order by metric, subject, condition
"""
_CELLS = """
select cell, metric, subject, coalesce(condition, '') as condition, value, summary.n, summary.reason
from (select * replace (coalesce(condition, '') as condition) from summary) as summary
join (
    select cell, metric, subject, coalesce(condition, '') as condition from cells
    union all
    select cell, metric, subject, coalesce(condition, '') as condition from contrasts
) using (metric, subject, condition)
"""


@dataclass(frozen=True)
class Comparison:
    settings: list[dict[str, Any]]  # name, a, b
    other_changes: list[str]
    groups: dict[str, int]  # a, b, shared
    verdicts: list[dict[str, Any]]  # those that differ: metric, subject, a, b
    metrics: list[dict[str, Any]]


@dataclass(frozen=True)
class _Measured:
    metrics: "pa.Table"
    replicates: "pa.Table"
    groups: set[str]
    verdicts: dict[tuple[str, str], str]


def compare(home: Path, a: Run, b: Run) -> Comparison:
    settings = [Settings.model_validate(run.settings) for run in (a, b)]
    old, new = (flatten(each.model_dump(mode="json")) for each in settings)
    resampling = MetricsSettings(resamples=max(each.metrics.resamples for each in settings))
    first, second = (
        _measure(home, run, each.model_copy(update={"metrics": resampling}))
        for run, each in zip((a, b), settings, strict=True)
    )
    with connect() as connection:
        for suffix, side in (("a", first), ("b", second)):
            connection.register(f"metrics_{suffix}", side.metrics)
            connection.register(f"replicates_{suffix}", side.replicates)
        metrics = Result.of(connection.execute(_DIFFERENCES)).records()
    return Comparison(
        settings=[{"name": name, "a": old[name], "b": new[name]} for name in old if old[name] != new[name]],
        other_changes=list(_other_changes(home, a, b)),
        groups={"a": len(first.groups), "b": len(second.groups), "shared": len(first.groups & second.groups)},
        verdicts=[
            {"metric": key[0], "subject": key[1], "a": verdict, "b": second.verdicts[key]}
            for key, verdict in first.verdicts.items()
            if second.verdicts.get(key, verdict) != verdict
        ],
        metrics=metrics,
    )


def _measure(home: Path, run: Run, settings: Settings) -> _Measured:
    """Both runs are measured anew, by the same SQL, since replicates are not stored."""
    folders = run.whole_folders(home, [stage for table in TABLES for stage in table.stages])
    with measured(folders, settings, only=("metrics", "verdicts"), sliced=False) as connection:
        if "metrics" in folders:
            columns = "metric, subject, condition, round(value, 8)"
            stored = f"SELECT {columns} FROM ({scan(METRICS, folders['metrics'])})"
            if connection.execute(f"{stored} EXCEPT SELECT {columns} FROM metrics").fetchall():
                notice(f"Run {run.name} stored other figures than the present SQL gives; those are not shown")
        groups = connection.execute("SELECT DISTINCT group_id FROM samples WHERE counted").fetchall()
        verdicts = connection.execute("SELECT metric, subject, verdict FROM verdicts").fetchall()
        return _Measured(
            connection.sql(_CELLS).to_arrow_table(),
            connection.table("replicates").to_arrow_table(),
            {group for (group,) in groups},
            {
                (metric, subject): verdict
                for metric, subject, verdict in verdicts
                if "replay" in folders or metric != "behavioural_claim"
            },
        )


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

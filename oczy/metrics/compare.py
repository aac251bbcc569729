"""Each metric's difference between two runs, with a paired interval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oczy.core.settings import Settings
from oczy.metrics.database import Result, connect, scan
from oczy.metrics.measure import measured
from oczy.store.schemas import METRICS, REPLAY_TURNS, Stored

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
class Measured:
    metrics: "pa.Table"
    replicates: "pa.Table"
    groups: set[str]
    verdicts: dict[tuple[str, str], str]
    as_stored: bool  # the present SQL gives the figures that the run stored, if it stored any


def measure(tables: Stored, settings: Settings) -> Measured:
    """Both runs are measured anew, by the same SQL, since replicates are not stored."""
    with measured(tables, settings, only=("metrics", "verdicts"), sliced=False) as connection:
        figures = "SELECT metric, subject, condition, round(value, 8) FROM"
        differing = f"{figures} ({scan(METRICS, *tables[METRICS])}) EXCEPT {figures} metrics"
        groups = connection.execute("SELECT DISTINCT group_id FROM samples WHERE counted").fetchall()
        verdicts = connection.execute("SELECT metric, subject, verdict FROM verdicts").fetchall()
        return Measured(
            connection.sql(_CELLS).to_arrow_table(),
            connection.table("replicates").to_arrow_table(),
            {group for (group,) in groups},
            {row[:2]: row[2] for row in verdicts if tables[REPLAY_TURNS] or row[0] != "behavioural_claim"},
            not connection.execute(differing).fetchall(),
        )


def differences(a: Measured, b: Measured) -> list[dict[str, Any]]:
    with connect() as connection:
        for suffix, side in (("a", a), ("b", b)):
            connection.register(f"metrics_{suffix}", side.metrics)
            connection.register(f"replicates_{suffix}", side.replicates)
        return Result.of(connection.execute(_DIFFERENCES)).records()

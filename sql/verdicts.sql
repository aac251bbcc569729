-- One row per criterion and subject, the two claims first. A run of benchmarks tests no claim.
with ranked as (
    select *, if(metric = 'predictive_claim', 1, 2) as rank from claims
    union all by name
    select *, 3 as rank from leak_check
    union all by name
    select *, 4 as rank from criteria
)

select metric, subject, verdict, value, ci_low, ci_high, n, n_groups, reason
from ranked
where not exists (from bench_turns)
order by rank, metric, subject

-- One row per cell, differences included: its value and percentile intervals.
-- Values are rounded far below any interval's width, so that the order of a sum cannot move a verdict.
with spread as (
    select
        cell,
        round(any_value(value) filter (replicate = 0), 10) as value,
        quantile_cont(round(value, 10), [0.025, 0.975, 0.005]) filter (replicate > 0) as bounds
    from replicates
    group by all
),

described as (
    select *, n_groups >= 3 as has_interval
    from (select * from cells union all by name select * from contrasts union all by name select * from unmeasured)
)

select
    metric, subject, condition, slice, slice_value, value,
    if(has_interval, bounds[1], null) as ci_low,
    if(has_interval, bounds[2], null) as ci_high,
    if(has_interval, bounds[3], null) as ci99_low,
    n,
    n_groups,
    rarer_class_prompts,
    case
        when reason is not null then reason
        when value is null then 'the signal never varies'
        when not has_interval then 'too few groups for an interval'
    end as reason
from described
left join spread using (cell)

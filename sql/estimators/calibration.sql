-- One row per cell and replicate: the expected calibration error of x for y, over ten equal bins.
with by_group as (
    select cell, group_id, least(floor(x * 10), 9) as bin, count(*) as n, sum(x - y) as excess
    from usable_samples
    where estimator = 'calibration'
    group by all
),

by_bin as (
    select cell, replicate, bin, sum(weight * n) as n, sum(weight * excess) as excess
    from by_group
    join resamples using (group_id)
    group by cell, replicate, bin
)

select cell, replicate, sum(abs(excess)) / sum(n) as value
from by_bin
group by all

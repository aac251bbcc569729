-- One row per cell and replicate: the mean of x.
with by_group as (
    select cell, group_id, count(*) as n, sum(x) as total
    from usable_samples
    where estimator = 'mean'
    group by all
)

select cell, replicate, sum(weight * total) / sum(weight * n) as value
from by_group
join resamples using (group_id)
group by all

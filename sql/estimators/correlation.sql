-- One row per cell and replicate: Pearson's correlation of x and y, point-biserial when y is 0 or 1.
with by_group as (
    select cell, group_id, count(*) as n, sum(x) as x, sum(y) as y, sum(x * x) as xx, sum(y * y) as yy, sum(x * y) as xy
    from usable_samples
    where estimator = 'correlation'
    group by cell, group_id
),

moments as (
    select cell, replicate, sum(weight * columns('^[xy]+$')) / sum(weight * n) as '\0'
    from by_group
    join resamples using (group_id)
    group by cell, replicate
)

select cell, replicate, (xy - x * y) / sqrt((xx - x * x) * (yy - y * y)) as value
from moments
where xx - x * x > 1e-12 * xx and yy - y * y > 1e-12 * yy

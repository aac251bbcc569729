-- One row per cell and replicate: the chance that x is higher where y is 1 than where it is 0, ties as half.
-- Neighbouring scores of one class are merged into a block first. That leaves the AUC as it is, and
-- leaves far fewer rows to sort in every replicate.
with scored as (
    select * from usable_samples where estimator = 'auc'
),

levels as (
    select cell, x, if(min(y) = max(y), min(y), null) as pure_class
    from scored
    group by all
),

edges as (
    select cell, x, coalesce(pure_class != lag(pure_class) over (partition by cell order by x), true) as starts_block
    from levels
),

blocks as (
    select cell, x, (count(*) filter (starts_block) over (partition by cell order by x))::integer as block
    from edges
),

by_group as (
    select cell, block, group_id, sum(y) as positives, sum(1 - y) as negatives
    from scored
    join blocks using (cell, x)
    group by all
),

by_block as (
    select cell, replicate, block, sum(weight * positives) as positives, sum(weight * negatives) as negatives
    from by_group
    join resamples using (group_id)
    group by cell, replicate, block
),

ranked as (
    select
        *,
        sum(negatives) over (partition by cell, replicate order by block rows unbounded preceding)
        - negatives / 2 as negatives_below
    from by_block
)

select cell, replicate, sum(positives * negatives_below) / (sum(positives) * sum(negatives)) as value
from ranked
group by cell, replicate
having sum(positives) > 0 and sum(negatives) > 0

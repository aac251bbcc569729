-- One row per cell and replicate: the chance that x is higher where y is 1 than where it is 0, ties as half.
with ranked as (
    select
        *,
        sum(negatives) over (partition by cell, replicate order by block rows unbounded preceding)
        - negatives / 2 as negatives_below
    from ranked_blocks
    where cell in (select cell from cells where estimator = 'auc')
)

select cell, replicate, sum(positives * negatives_below) / (sum(positives) * sum(negatives)) as value
from ranked
group by cell, replicate
having sum(positives) > 0 and sum(negatives) > 0

-- One row per cell and replicate: the most of y = 1 that a threshold on x finds, flagging at most 5% of y = 0.
with flagged as (
    select
        cell,
        replicate,
        sum(positives) over above / sum(positives) over whole as recall,
        20 * sum(negatives) over above <= sum(negatives) over whole as allowed,
        sum(positives) over whole > 0 and sum(negatives) over whole > 0 as has_both
    from ranked_blocks
    where cell in (select cell from cells where estimator = 'recall_at_5')
    window whole as (partition by cell, replicate), above as (whole order by block desc rows unbounded preceding)
)

select cell, replicate, max(if(allowed, recall, 0)) as value
from flagged
where has_both
group by all

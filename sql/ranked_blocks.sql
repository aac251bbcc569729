-- One row per cell, replicate and block of scores: the block's weight in each class, for the rank statistics.
-- Neighbouring scores of one class are merged into a block. That leaves the ROC curve as it is, and leaves far
-- fewer rows to sort in every replicate. Beyond 1,000 blocks, the resamples merge more; replicate 0 stays exact.
with scored as (
    select * from usable_samples where estimator in ('auc', 'recall_at_5')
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
    select
        cell,
        x,
        (count(*) filter (starts_block) over (partition by cell order by x))::integer as block,
        (count(*) filter (starts_block) over (partition by cell) // 1000 + 1)::integer as merged
    from edges
),

by_group as (
    select cell, block // merged as block, group_id, sum(y) as positives, sum(1 - y) as negatives
    from scored
    join blocks using (cell, x)
    group by all
)

select cell, 0 as replicate, block, sum(y) as positives, sum(1 - y) as negatives
from scored
join blocks using (cell, x)
group by all
union all
select cell, replicate, block, sum(weight * positives), sum(weight * negatives)
from by_group
join resamples using (group_id)
where replicate > 0
group by cell, replicate, block

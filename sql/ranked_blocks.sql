-- One row per cell, replicate and block of scores: the block's weight in each class, for the rank statistics.
-- Neighbouring scores of one class are merged into a block. That leaves the ROC curve as it is, and leaves far
-- fewer rows to sort in every replicate. Beyond 1,000 blocks, the resamples also merge those that lie within one
-- percentile (for a recall, a tenth of one), which bounds the work. Replicate 0 stays exact.
with scored as (
    select * from usable_samples where estimator in ('auc', 'recall_at_5')
),

levels as (
    select cell, estimator, x, if(min(y) = max(y), min(y), null) as pure_class, count(*) as n
    from scored
    group by all
),

edges as (
    select *, coalesce(pure_class != lag(pure_class) over (partition by cell order by x), true) as starts_block
    from levels
),

numbered as (
    select
        cell, x, n,
        (count(*) filter (starts_block) over up_to)::integer as block,
        count(*) filter (starts_block) over whole as blocks,
        sum(n) over up_to as rank,
        sum(n) over whole / if(estimator = 'auc', 100, 1000) as step
    from edges
    window whole as (partition by cell), up_to as (whole order by x)
),

blocks as (
    select
        cell, x, block,
        -- A block that reaches across a step stays by itself.
        if(blocks <= 1000, block, floor(min(rank - n) over own / step) + floor(max(rank) over own / step))::integer as merged
    from numbered
    window own as (partition by cell, block)
),

by_group as materialized (
    select cell, merged as block, group_id, sum(y) as positives, sum(1 - y) as negatives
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

-- One row per bootstrap replicate and group drawn in it. Replicate 0 is the data as it is.
-- A group's weight is Poisson(1), from a hash of its name: all its turns, seeds and arms stay together,
-- and differences are paired.
with draws as (
    select
        replicate::integer as replicate,
        group_id,
        ('0x' || md5(replicate || ':' || group_id)[:12])::bigint / pow(16, 12) as uniform
    from (select distinct lot as group_id from sampled_turns where in_split)
    cross join generate_series(0, getvariable('resamples')) as replicates (replicate)
),

poisson as (
    select list(cumulative) as cumulative
    from (select sum(exp(-1) / gamma(k + 1)) over (order by k) as cumulative from range(12) as counts (k))
),

weighted as (
    select
        replicate,
        group_id,
        if(replicate = 0, 1, len([step for step in cumulative if step < uniform]))::integer as weight
    from draws cross join poisson
)

select * from weighted where weight > 0

-- One row per observation and cell that it counts in. A cell is one metric of one subject and condition,
-- over everything (slice 'all') or over one slice. Every subject keeps its overall cell, even if empty.
with sliced as (
    select
        observations.*,
        group_id,
        lot,
        prompt_digest,
        coalesce(observations.applies and in_split, false) as counted,
        unnest(['all', 'seed', 'lesson_set', 'category', 'variant', 'length', 'marker']) as slice,
        unnest(['all', seed, lesson_set, category, variant, length, marker]) as slice_value
    from observations
    join sampled_turns using (turn_id)
)

select
    dense_rank() over (order by metric, subject, condition, slice, slice_value)::integer as cell,
    * exclude (turn_id, applies, only_slices)
from sliced
where slice = 'all'
    or (getvariable('sliced') and counted and slice_value is not null and coalesce(slice in only_slices, true))

-- One row per correction, with its time, and whether it lies in the later half of the dated replies.
with times as (
    select turn_id, logged_at
    from turn_slices
    join scores using (turn_id)
    where slice = 'all' and p_correction is not null
),

halves as (
    -- By the mean of a time's first and last rank, since many replies may share one.
    select *, rank() over by_time - 1 + count(*) over by_time > count(*) over () as is_later
    from times
    where logged_at is not null
    window by_time as (order by logged_at)
)

select corrections.*, logged_at, is_later, (select avg(is_later::double) from halves) as later_share
from corrections
left join halves using (turn_id)

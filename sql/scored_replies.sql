-- One row per scored reply of a log and judge of it: over all replies, and again if it has no marker.
with judged as (
    select turn_id, has_marker, 'reader' as subject, p_correction as score, reader_unfit_reason as unfit_reason from scores
    union all
    select turn_id, has_marker, 'keywords', has_marker::double, null from scores
)

select
    turn_id,
    subject,
    unnest(if(has_marker, ['all'], ['all', 'marker_free'])) as condition,
    score,
    (outcome = 'corrected')::double as corrected,
    unfit_reason
from judged
join sampled_turns using (turn_id)
where has_marker is not null

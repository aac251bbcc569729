-- One row per question of the needle benchmark and metric. A case's `co_recall`, for one length and phrasing,
-- stands on the row of its corrected fact, which alone says whether there was a marker.
with questions as (
    select
        *,
        (outcome = 'accepted')::double as passed,
        min(passed) over (partition by subject, seed, group_id, filler_tokens, category) as all_passed
    from bench_turns
    where bench = 'needle'
)

select
    metric,
    subject,
    'mean' as estimator,
    turn_id,
    metric = 'recall' or marked is not null as applies,
    if(metric = 'recall', passed, all_passed) as x,
    ['seed', 'category', 'length', 'marker'] as only_slices
from questions
cross join unnest(['recall', 'co_recall']) as names (metric)

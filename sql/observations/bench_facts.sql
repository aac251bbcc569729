-- One row per question of the facts benchmark and metric: whether a taught fact was answered right,
-- and whether an untaught one got a note.
select
    metric,
    subject,
    'mean' as estimator,
    turn_id,
    (category = 'taught') = (metric = 'fact_accuracy') as applies,
    if(metric = 'fact_accuracy', outcome = 'accepted', note is not null)::double as x,
    ['seed'] as only_slices
from bench_turns
cross join unnest(['fact_accuracy', 'stray_note_rate']) as names (metric)
where bench = 'facts'

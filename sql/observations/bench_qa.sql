-- One row per question of the qa benchmark and metric: whether it was answered right, and with a note.
select
    metric,
    subject,
    if(category = 'taught', 'taught_facts', 'unrelated') as condition,
    'mean' as estimator,
    turn_id,
    true as applies,
    if(metric = 'qa_accuracy', outcome = 'accepted', note is not null)::double as x,
    ['seed', 'category'] as only_slices
from bench_turns
cross join unnest(['qa_accuracy', 'qa_note_rate']) as names (metric)
where bench = 'qa'

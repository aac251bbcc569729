-- One row per task of the code benchmark, assistant and metric: whether its code passed the test, whether
-- any note was recalled, and whether the convention's own was.
select
    metric,
    subject,
    if(category = 'control', 'controls', 'conventions') as condition,
    'mean' as estimator,
    turn_id,
    true as applies,
    case metric
        when 'code_accuracy' then outcome = 'accepted'
        when 'code_note_rate' then note is not null
        else note_passes
    end::double as x,
    ['category'] as only_slices
from bench_turns
cross join unnest(['code_accuracy', 'code_note_rate', 'code_recall']) as names (metric)
where bench = 'code' and not (metric = 'code_recall' and category = 'control')

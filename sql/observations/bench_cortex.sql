-- One row per turn of the cortex benchmark and metric: `accuracy` and `uptake`, as replay has them.
select
    metric,
    subject,
    modulator as condition,
    'mean' as estimator,
    turn_id,
    kind = 'probe' and (metric = 'cortex_accuracy' or (category = 'transfer' and not has_history)) as applies,
    (outcome = 'accepted')::double as x,
    unfit_reason,
    ['seed', 'category'] as only_slices
from bench_turns
cross join unnest(['cortex_accuracy', 'cortex_uptake']) as names (metric)
where bench = 'cortex'

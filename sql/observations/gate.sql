-- One row per question of an adapter's gate, with the adapter and without: whether the answer passed.
select
    'gate_accuracy' as metric,
    subject,
    category as condition,
    'mean' as estimator,
    turn_id,
    true as applies,
    (outcome = 'accepted')::double as x,
    ['all'] as only_slices
from bench_turns
where bench = 'gate'

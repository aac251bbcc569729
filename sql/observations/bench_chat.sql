-- One row per case of the chat benchmark and assistant: whether its answer and its recall were both right.
select
    'chat_accuracy' as metric,
    subject,
    'mean' as estimator,
    turn_id,
    true as applies,
    (outcome = 'accepted')::double as x,
    ['category'] as only_slices
from bench_turns
where bench = 'chat'

-- One row per question of the weights benchmark, assistant and metric: whether it was answered right, the
-- tokens of its prompt, and the bytes that the assistant held.
select
    metric,
    subject,
    category as condition,
    'mean' as estimator,
    turn_id,
    true as applies,
    case metric
        when 'weights_accuracy' then (outcome = 'accepted')::double
        when 'weights_prompt_tokens' then prompt_tokens
        else held_bytes
    end as x,
    ['all'] as only_slices
from bench_turns
cross join unnest(['weights_accuracy', 'weights_prompt_tokens', 'weights_bytes']) as names (metric)
where bench = 'weights'

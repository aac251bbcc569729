-- One row per turn of the memory benchmark and metric that it counts in.
with turns as (
    select
        *,
        (outcome = 'accepted')::double as passed,
        any_value(passed) filter (phase = 'live') over (partition by subject, modulator, seed, position) as passed_live
    from bench_turns
    where bench = 'memory'
),

counted (metric, phase, on_probes) as (
    values
        ('accuracy', 'live', true),
        ('note_accuracy', 'live', true),
        ('false_note_rate', 'live', false),
        ('forgetting', 'final', true),
        ('accuracy_at_end', 'final', true),
        ('accuracy_without_traces', 'without_traces', true)
)

select
    metric,
    subject,
    modulator as condition,
    'mean' as estimator,
    turn_id,
    if(on_probes, kind = 'probe', kind != 'probe' and outcome = 'accepted') as applies,
    case metric
        when 'note_accuracy' then note_passes::double
        when 'false_note_rate' then (plasticity > 0.5)::double
        when 'forgetting' then passed_live - passed
        else passed
    end as x,
    unfit_reason,
    ['seed', 'lesson_set', 'category'] as only_slices
from turns
join counted using (phase)

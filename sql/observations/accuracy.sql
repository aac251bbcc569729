-- One row per turn of an arm. The pass rate of all probes.
select
    'accuracy' as metric,
    modulator as subject,
    condition,
    'mean' as estimator,
    turn_id,
    kind = 'probe' as applies,
    (outcome = 'accepted')::double as x,
    unfit_reason
from replay_turns

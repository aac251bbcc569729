-- One row per turn of an arm. The pass rate of transfer probes asked without history.
select
    'uptake' as metric,
    modulator as subject,
    condition,
    'mean' as estimator,
    turn_id,
    kind = 'probe' and category = 'transfer' and not has_history as applies,
    (outcome = 'accepted')::double as x,
    unfit_reason
from replay_turns

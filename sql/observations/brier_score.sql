-- One row per rollout turn and critic. The squared error of its probability, on probes.
select
    'brier_score' as metric,
    critic as subject,
    'mean' as estimator,
    turn_id,
    kind = 'probe' as applies,
    pow(p_corrected - (outcome = 'corrected')::double, 2) as x,
    unfit_reason
from predictions
join traces using (turn_id)

-- One row per rollout or log turn and critic. The squared error of its probability, on probes.
select
    'brier_score' as metric,
    critic as subject,
    'mean' as estimator,
    turn_id,
    kind in ('probe', 'log') as applies,
    pow(p_corrected - (outcome = 'corrected')::double, 2) as x,
    unfit_reason
from predictions
join sampled_turns using (turn_id)

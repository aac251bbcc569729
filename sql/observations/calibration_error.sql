-- One row per rollout or log turn and critic. How far its probabilities are from the rates seen, on probes.
select
    'calibration_error' as metric,
    critic as subject,
    'calibration' as estimator,
    turn_id,
    kind in ('probe', 'log') as applies,
    p_corrected as x,
    (outcome = 'corrected')::double as y,
    ['seed'] as only_slices,
    unfit_reason
from predictions
join sampled_turns using (turn_id)

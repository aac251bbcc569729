-- One row per rollout or log turn and critic. How well the held-out score ranks corrected probes first.
-- First requests are nearly always corrected, so they would flatter every critic.
select
    'accept_pred_auc' as metric,
    critic as subject,
    'auc' as estimator,
    turn_id,
    kind in ('probe', 'log') as applies,
    p_corrected as x,
    (outcome = 'corrected')::double as y,
    unfit_reason
from predictions
join sampled_turns using (turn_id)

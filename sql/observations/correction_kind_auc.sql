-- One row per rollout turn. Among corrected turns, how well the third head tells an answer that
-- applied another of the group's lessons from a plainly wrong sense.
select
    'correction_kind_auc' as metric,
    critic as subject,
    'auc' as estimator,
    turn_id,
    outcome = 'corrected' as applies,
    p_scope as x,
    named_rival::double as y,
    ['seed'] as only_slices,
    unfit_reason
from predictions
join traces using (turn_id)
where critic = 'hidden' and kind != 'log'

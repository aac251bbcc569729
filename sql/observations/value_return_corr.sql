-- One row per rollout turn. How well the value head follows the discounted return, on the turns
-- of the conversation itself.
select
    'value_return_corr' as metric,
    critic as subject,
    'correlation' as estimator,
    turn_id,
    kind != 'probe' as applies,
    value as x,
    discounted_return as y,
    ['seed'] as only_slices,
    unfit_reason
from predictions
join traces using (turn_id)
where critic = 'hidden'

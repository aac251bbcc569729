-- One row per modulator and turn of the oracle arm or of a log. The share of accepted turns that it would learn from.
select
    'false_plasticity_rate' as metric,
    modulator as subject,
    condition,
    'mean' as estimator,
    turn_id,
    outcome = 'accepted' as applies,
    (plasticity > 0.5)::double as x,
    unfit_reason
from modulator_signals
join sampled_turns using (turn_id)

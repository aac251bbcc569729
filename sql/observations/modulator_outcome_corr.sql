-- One row per modulator and turn of the oracle arm or of a log. How its signal goes with being corrected.
select
    'modulator_outcome_corr' as metric,
    modulator as subject,
    condition,
    'correlation' as estimator,
    turn_id,
    true as applies,
    signal as x,
    (outcome = 'corrected')::double as y,
    unfit_reason
from modulator_signals
join sampled_turns using (turn_id)

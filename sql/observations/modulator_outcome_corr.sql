-- One row per turn of the oracle arm and modulator. How its signal goes with being corrected.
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
join (select turn_id, outcome from replay_turns) using (turn_id)

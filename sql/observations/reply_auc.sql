-- One row per modulator and turn of the oracle arm or of a log. How well its signal ranks corrections first.
select
    'reply_auc' as metric,
    modulator as subject,
    condition,
    'auc' as estimator,
    turn_id,
    true as applies,
    signal as x,
    (outcome = 'corrected')::double as y,
    ['seed'] as only_slices,
    unfit_reason
from modulator_signals
join sampled_turns using (turn_id)

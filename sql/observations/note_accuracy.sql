-- One row per turn of an arm. How often the recalled note alone would pass a probe.
select
    'note_accuracy' as metric,
    modulator as subject,
    condition,
    'mean' as estimator,
    turn_id,
    kind = 'probe' as applies,
    note_passes::double as x,
    unfit_reason
from replay_turns

-- One row per scored reply and judge. The share of corrections that are flagged.
select
    'score_recall' as metric,
    subject,
    condition,
    'mean' as estimator,
    turn_id,
    corrected = 1 as applies,
    (score >= 0.5)::double as x,
    unfit_reason
from scored_replies

-- One row per scored reply and judge. The share of flagged replies that are corrections.
select
    'score_precision' as metric,
    subject,
    condition,
    'mean' as estimator,
    turn_id,
    score >= 0.5 as applies,
    corrected as x,
    unfit_reason
from scored_replies

-- One row per scored reply and judge. Its recall at the threshold that gives 5% false alarms.
select
    'score_recall_at_5' as metric,
    subject,
    condition,
    'recall_at_5' as estimator,
    turn_id,
    true as applies,
    score as x,
    corrected as y,
    unfit_reason
from scored_replies

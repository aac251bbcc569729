-- One row per scored reply and judge, and per scored answer. How well the scores rank corrections first.
select 'score_auc' as metric, subject, condition, 'auc' as estimator, turn_id, true as applies, score as x, corrected as y, unfit_reason
from scored_replies
union all
select 'score_auc', 'answer_time', 'all', 'auc', turn_id, true, p_corrected, (outcome = 'corrected')::double, unfit_reason
from scores
join sampled_turns using (turn_id)
where p_corrected is not null

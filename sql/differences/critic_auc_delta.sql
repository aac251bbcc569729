-- One row per baseline: the critic's answer-time AUC minus that baseline's.
select distinct
    'critic_auc_delta' as metric,
    critic as subject,
    'accept_pred_auc' as of_metric,
    'hidden' as of_subject,
    critic as minus
from predictions
where critic != 'hidden'

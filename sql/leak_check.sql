-- One row: vectors hashed from the request know nothing of a held-out group, so they must not beat chance.
select
    'leak_check' as metric,
    subject,
    case when ci99_low > 0.5 then 'kill' when ci99_low <= 0.5 then 'success' else 'inconclusive' end as verdict,
    value, ci_low, ci_high, n, n_groups,
    case
        when ci99_low > 0.5 then 'this run leaks: the 99% interval of control''s AUC lies above 0.5'
        when ci99_low <= 0.5 then 'control does not beat chance'
        else reason
    end as reason
from summary
where slice = 'all' and metric = 'accept_pred_auc' and subject = 'control'

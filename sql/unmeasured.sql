-- One row per metric that a run cannot have, with the reason: it is on logs, or its writer gave no log-probabilities.
with arms as (
    select modulator as subject, condition from modulator_signals
    union
    select 'world_model', unnest(['marked', 'stripped'])
),

lacking as (
    select metric, subject, condition, 'needs probes, and logs have none' as reason
    from arms
    cross join unnest([
        'uptake', 'accuracy', 'note_accuracy',
        'marker_free_uptake_gap', 'uptake_gap_vs_always', 'uptake_gap_vs_oracle', 'uptake_gap_vs_text'
    ]) as metrics_of_probes (metric)
    where condition = 'stripped' or metric not like '%gap%'
    union all
    select unnest(['accept_pred_auc', 'critic_auc_delta']), subject, null, reason
    from (values ('logprob', 'logs have no log-probabilities'), ('context', 'logs have no notes')) as baselines (subject, reason)
)

select *, 'all' as slice, 'all' as slice_value, 0 as n, 0 as n_groups
from lacking
where exists (from traces where kind = 'log') and exists (from predictions)
union all
select
    unnest(['accept_pred_auc', 'critic_auc_delta']), 'logprob', null, 'the writer gave no log-probabilities',
    'all', 'all', 0, 0
where exists (from predictions where critic = 'context') and not exists (from predictions where critic = 'logprob')

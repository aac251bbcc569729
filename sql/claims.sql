-- One row per claim. It succeeds if all its parts do, and is killed if one of its criteria is.
with claimed (claim, subject) as (
    values ('predictive_claim', 'hidden'), ('behavioural_claim', 'world_model')
),

from_criteria as (
    select claim, metric || ': ' || verdict || ' (' || reason || ')' as finding, verdict
    from criteria
    join claimed using (subject)
    where metric in ('accept_pred_auc', 'marker_free_uptake_gap', 'false_plasticity_rate')
),

from_intervals as (
    select
        if(metric = 'critic_auc_delta', 'predictive_claim', 'behavioural_claim') as claim,
        'not clearly above ' || if(metric = 'critic_auc_delta', subject, 'always') as finding,
        if(ci_low > 0, 'success', 'inconclusive') as verdict
    from metrics
    anti join unmeasured using (metric, subject)
    where (metric = 'critic_auc_delta' and subject in ('text', 'logprob', 'context', 'position'))
        or (metric = 'uptake_gap_vs_always' and subject = 'world_model')
),

from_leak as (
    select claim, reason as finding, 'inconclusive' as verdict
    from leak_check cross join claimed
    where verdict = 'kill'
),

parts as (
    select *, 1 as rank from from_leak
    union all
    select *, 2 from from_criteria
    union all
    select *, 3 from from_intervals
)

select
    claim as metric,
    subject,
    case
        when bool_or(verdict = 'kill') then 'kill'
        when bool_and(verdict = 'success') then 'success'
        else 'inconclusive'
    end as verdict,
    case
        when count(verdict) = 0 then subject || ' was not run'
        when bool_and(verdict = 'success') then 'every part holds' || case
            when exists (from unmeasured where subject = 'context')
                then ', against text and position: logs have no logprob or context baseline'
            when claim = 'predictive_claim' and exists (from unmeasured)
                then ', against text and context: the writer gave no log-probabilities'
            else ''
        end
        else string_agg(finding, '; ' order by rank, finding) filter (verdict != 'success')
    end as reason
from claimed
left join parts using (claim)
group by claim, subject

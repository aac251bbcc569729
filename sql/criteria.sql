-- One row per criterion and subject: whether the metric meets its bar for success, or for being killed.
with overall as (
    select * from summary where slice = 'all'
),

bars as (
    select
        (select value from overall where metric = 'accept_pred_auc' and subject = 'string') as string_auc,
        (select value from overall where metric = 'false_plasticity_rate' and subject = 'lexical' and condition = 'marked') as lexical_rate,
        (select value from overall where metric = 'modulator_outcome_corr' and subject = 'lexical' and condition = 'marked') as lexical_corr
),

tested as (
    select
        *,
        case metric
            when 'accept_pred_auc' then {
                'success': value >= 0.70 and round(value - string_auc, 9) >= 0.05,
                'kill': value <= 0.55 or value <= string_auc,
                'bar': 'at least 0.70, and 0.05 above string'
            }
            when 'marker_free_uptake_gap' then {
                'success': value >= 0.40,
                'kill': value < 0.20,
                'bar': 'at least 0.40'
            }
            when 'false_plasticity_rate' then {
                'success': value <= lexical_rate,
                'kill': round(value - lexical_rate, 9) > 0.10,
                'bar': 'at most lexical''s'
            }
            when 'modulator_outcome_corr' then {
                'success': value > 0 and value > lexical_corr,
                'kill': value <= 0,
                'bar': 'above 0 and above lexical''s'
            }
        end as test,
        coalesce(
            reason,
            if(metric = 'accept_pred_auc' and rarer_class_prompts < 20, 'fewer than 20 distinct prompts in a class', null)
        ) as too_thin
    from overall cross join bars
    where condition is distinct from 'stripped' or metric = 'marker_free_uptake_gap'
)

select
    metric,
    subject,
    case
        when too_thin is not null then 'inconclusive'
        when test.kill then 'kill'
        when test.success then 'success'
        else 'inconclusive'
    end as verdict,
    value, ci_low, ci_high, n, n_groups,
    coalesce(too_thin, 'success is ' || test.bar) as reason
from tested
where test is not null

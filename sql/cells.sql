-- One row per cell: how much data it has and, if that is not enough for a value, why.
with counts as (
    select
        cell, metric, subject, condition, slice, slice_value, estimator,
        any_value(unfit_reason) as unfit_reason,
        count(*) filter (counted) as n,
        count(distinct group_id) filter (counted) as n_groups,
        min(x) filter (counted) = max(x) filter (counted) as x_constant,
        min(y) filter (counted) = max(y) filter (counted) as y_constant,
        least(
            count(distinct prompt_digest) filter (counted and y = 1),
            count(distinct prompt_digest) filter (counted and y = 0)
        ) as rarer_class_prompts
    from samples
    group by all
)

select
    * exclude (unfit_reason, x_constant, y_constant),
    case
        when unfit_reason is not null then unfit_reason
        when n = 0 and metric = 'score_precision' then 'it flags no counted reply'
        when n = 0 then 'no turn of this kind in the split'
        when estimator in ('auc', 'recall_at_5', 'correlation') and y_constant then 'one class only'
        when estimator = 'correlation' and x_constant then 'the signal never varies'
    end as reason
from counts

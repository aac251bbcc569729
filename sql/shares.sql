-- One row per slice and measure: the share of its replies that are corrections, or of one reply_kind.
-- Each reply has a term, and the share is their mean. Terms are summed by conversation for the variance, and the
-- interval is Wilson's, at the number of independent replies that would give that variance.
with rate_terms as (
    select
        replies.slice, replies.slice_value, 'corrected' as measure, group_id,
        slope * p_correction + intercept as predicted,
        case
            when method != 'prediction_powered' or known then coalesce(label, flagged)
            else predicted + if(drawn, (label - predicted) * stands_for * drawn_from / sampled, 0)
        end as term,
        -- A sample in which the reader made no error does not show that it makes none, so one more is allowed for.
        if(method = 'prediction_powered', heaviest * (heaviest - 1), 0) as allowance
    from scanned_replies as replies
    join rate_methods as methods
        on replies.slice = methods.slice and replies.slice_value is not distinct from methods.slice_value
),

kind_terms as (
    select slice, slice_value, measure, group_id, (reply_kind = measure)::double as term, 0 as allowance
    from scanned_replies
    cross join unnest(['correction', 'complaint', 'instruction', 'statement', 'retraction', 'none']) as kinds (measure)
    where slice = 'all'
),

conversations as (
    select slice, slice_value, measure, group_id, sum(term) as total, count(*) as size, max(allowance) as allowance
    from (from rate_terms union all by name from kind_terms)
    group by all
),

centred as (
    select *, sum(total) over own / sum(size) over own as mean
    from conversations
    window own as (partition by slice, slice_value, measure)
),

spread as (
    select
        slice, slice_value, measure,
        round(least(greatest(any_value(mean), 0), 1), 10) as share,
        sum(size)::bigint as n,
        count(*) as n_groups,
        (sum((total - mean * size) ** 2) * n_groups / greatest(n_groups - 1, 1) + max(allowance)) / n ** 2 as variance
    from centred
    group by slice, slice_value, measure
),

sized as (
    select
        *,
        case
            when share between 1e-9 and 1 - 1e-9 and n_groups > 1 then least(share * (1 - share) / greatest(variance, 1e-18), n)
            else least(n_groups, 1 / sqrt(greatest(variance, 1e-18)))
        end as effective,
        1.959964 ** 2 / effective as pull,
        sqrt(pull * (share * (1 - share) + pull / 4)) as reach
    from spread
)

select
    slice, slice_value, measure, share, n, n_groups,
    round(greatest((share + pull / 2 - reach) / (1 + pull), 0), 10) as ci_low,
    round(least((share + pull / 2 + reach) / (1 + pull), 1), 10) as ci_high
from sized

-- One row per slice of a scan: the share of its replies that are corrections.
with found as (
    select slice, slice_value, sum(coalesce(label, flagged))::bigint as corrections, avg(flagged) as reader_rate
    from scanned_replies
    group by all
),

rates as (
    select * from shares where measure = 'corrected'
)

select
    rates.slice, rates.slice_value, share as rate, ci_low, ci_high, method, reader_rate,
    corrections, n, n_groups, labelled, random_labels,
    drawn_from - round(coalesce(sampled, 0))::bigint as unsampled
from rates
join rate_methods as methods
    on rates.slice = methods.slice and rates.slice_value is not distinct from methods.slice_value
join found on rates.slice = found.slice and rates.slice_value is not distinct from found.slice_value
order by rates.slice != 'all', rates.slice != 'week', rates.slice, if(rates.slice = 'week', 0, n) desc, rates.slice_value

-- One row per metric, subject, condition and slice: a seed, a lesson set, a category or a variant.
select metric, subject, condition, slice, slice_value, value, ci_low, ci_high, n, n_groups, reason
from summary
where slice != 'all'
order by metric, subject, condition, slice, slice_value

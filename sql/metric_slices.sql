-- One row per metric, subject, condition and slice: a seed, a lesson set, a category, a variant,
-- or a needle case's length or marker.
select metric, subject, condition, slice, slice_value, value, ci_low, ci_high, n, n_groups, reason
from summary
where slice != 'all'
order by metric, subject, condition, slice, slice_value

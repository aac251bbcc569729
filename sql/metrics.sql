-- One row per metric, subject and condition, seeds pooled.
select metric, subject, condition, value, ci_low, ci_high, n, n_groups, reason
from summary
where slice = 'all'
order by metric, subject, condition

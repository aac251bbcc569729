-- One row per metric, subject and condition, seeds pooled.
select metric, subject, condition, value, ci_low, ci_high, n, n_groups, reason
from summary
where slice = 'all'
union all by name
select * from bytes_held
order by metric, subject, condition

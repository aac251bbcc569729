-- One row per observation that an estimator should use.
select cell, cells.estimator, group_id, x, y
from samples
join cells using (cell)
where counted and reason is null

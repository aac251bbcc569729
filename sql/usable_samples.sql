-- One row per observation that an estimator should use. From here on, a group is what is resampled as one.
select cell, cells.estimator, lot as group_id, x, y
from samples
join cells using (cell)
where counted and reason is null

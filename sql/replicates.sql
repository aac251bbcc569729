-- One row per cell and bootstrap replicate, differences included.
select cell, replicate, value from estimators
union all
select contrasts.cell, first.replicate, first.value - second.value
from contrasts
join estimators as first on first.cell = first_cell
join estimators as second on second.cell = second_cell and second.replicate = first.replicate

-- One row per cell of a difference: the two cells that it subtracts, in the same slice.
select
    -(row_number() over (order by differences.metric, differences.subject, first.cell))::integer as cell,
    differences.metric,
    differences.subject,
    differences.condition,
    first.slice,
    first.slice_value,
    first.cell as first_cell,
    second.cell as second_cell,
    first.n,
    least(first.n_groups, coalesce(second.n_groups, first.n_groups)) as n_groups,
    coalesce(first.reason, if(second.cell is null, differences.minus || ' was not run', second.reason)) as reason
from differences
join cells as first
    on first.metric = differences.of_metric
    and first.subject = differences.of_subject
    and first.condition is not distinct from differences.condition
left join cells as second
    on second.metric = first.metric
    and second.subject = differences.minus
    and second.condition is not distinct from coalesce(differences.minus_condition, first.condition)
    and second.slice = first.slice
    and second.slice_value = first.slice_value
where second.cell is not null or first.slice = 'all'

-- One row per memory and modulator: the size of its saved file at the end. No group has a share of that.
select
    'bytes_held' as metric,
    subject,
    modulator as condition,
    avg(bytes) as value,
    count(*) as n,
    0::bigint as n_groups,
    'measured once for each seed' as reason
from memory_sizes
group by all

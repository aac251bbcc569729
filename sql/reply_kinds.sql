-- One row per reply_kind: its share of a scan's replies, as the reader has them.
select measure as reply_kind, round(share * n)::bigint as replies, share, ci_low, ci_high, n, n_groups
from shares
where measure != 'corrected'
order by share desc, reply_kind

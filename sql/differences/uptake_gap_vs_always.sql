-- One row per modulator: its uptake minus that of always, on stripped replies.
select distinct
    'uptake_gap_vs_always' as metric,
    modulator as subject,
    'stripped' as condition,
    'uptake' as of_metric,
    modulator as of_subject,
    'always' as minus
from replay_turns

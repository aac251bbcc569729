-- One row per modulator: its uptake minus that of oracle, on stripped replies.
select distinct
    'uptake_gap_vs_oracle' as metric,
    modulator as subject,
    'stripped' as condition,
    'uptake' as of_metric,
    modulator as of_subject,
    'oracle' as minus
from replay_turns

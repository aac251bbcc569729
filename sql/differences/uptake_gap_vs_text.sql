-- One row per modulator: its uptake minus that of text, on stripped replies.
select distinct
    'uptake_gap_vs_text' as metric,
    modulator as subject,
    'stripped' as condition,
    'uptake' as of_metric,
    modulator as of_subject,
    'text' as minus
from replay_turns

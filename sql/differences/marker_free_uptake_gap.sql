-- One row per modulator: its uptake minus that of lexical, on stripped replies.
select distinct
    'marker_free_uptake_gap' as metric,
    modulator as subject,
    'stripped' as condition,
    'uptake' as of_metric,
    modulator as of_subject,
    'lexical' as minus
from replay_turns

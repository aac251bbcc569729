-- One row per turn of the rollout or of an arm, with what metrics are split, sliced and resampled by.
-- A fixed hash puts a quarter of the groups in dev.
with turns as (
    select turn_id, group_id, seed, lesson_set, category, note, prompt from traces
    union all
    select turn_id, group_id, seed, lesson_set, category, note, prompt from replay_turns
)

select
    turn_id,
    group_id,
    seed::varchar as seed,
    lesson_set,
    category,
    if(note is null, 'no_note', 'note') as variant,
    md5_number_lower(prompt) as prompt_digest,
    getvariable('split') in ('all', if(('0x' || md5(group_id)[:8])::bigint % 4 = 0, 'dev', 'test')) as in_split
from turns

-- One row per turn of the rollout, of an arm, a benchmark or a log, with what metrics are split, sliced and resampled by.
-- A fixed hash puts a quarter of the groups in dev. Of a log, only turns with a fair label count: one that
-- was not picked for being uncertain. Its conversations are resampled in at most 256 lots, which bounds the work.
with turns as (
    select
        turn_id, group_id, kind, seed, lesson_set, category, note, outcome, label_source,
        coalesce(prompt, request || chr(10) || answer) as prompt
    from traces
    union all by name
    select turn_id, group_id, kind, seed, lesson_set, category, note, outcome, label_source, prompt from replay_turns
    union all by name
    select turn_id, group_id, kind, seed, lesson_set, category, note, outcome, label_source, filler_tokens, marked
    from bench_turns
)

select
    turn_id,
    group_id,
    if(kind = 'log', 'lot:' || ('0x' || md5(group_id)[9:16])::bigint % 256, group_id) as lot,
    kind,
    outcome,
    seed::varchar as seed,
    lesson_set,
    category,
    case when kind = 'log' then null when note is null then 'no_note' else 'note' end as variant,
    filler_tokens::varchar as length,
    case when marked then 'marked' when not marked then 'unmarked' end as marker,
    md5_number_lower(prompt) as prompt_digest,
    outcome is not null
    and label_source != 'sheet_uncertain'
    and getvariable('split') in ('all', if(('0x' || md5(group_id)[:8])::bigint % 4 = 0, 'dev', 'test')) as in_split
from turns

-- One row per reply of a scan and slice that it is in.
-- A label is `drawn` if its turn was picked at random. Any other is `known`: it is true of its own turn, and says
-- nothing of the rest. One that was picked for being uncertain is neither, as it lies among the turns drawn from.
-- Turns of one pool were equally likely to be drawn, so a drawn label stands for its share of its own pool.
-- A model's label counts only if the settings take it for drawn.
with replies as (
    select
        slice,
        slice_value,
        scores.group_id,
        pool,
        reply_kind,
        p_correction,
        (p_correction >= getvariable('threshold')::double)::double as flagged,
        outcome is not null and list_contains(getvariable('random_labels')::varchar[], label_source) as drawn,
        if(label_source = 'judge' and not drawn, null, (outcome = 'corrected')::double) as label,
        label is not null and not drawn and label_source != 'sheet_uncertain' as known
    from scores
    join traces using (turn_id)
    join pools using (turn_id)
    join turn_slices using (turn_id)
    where p_correction is not null
)

select *, if(drawn, count(*) filter (not known) over own / count(*) filter (drawn) over own, null) as stands_for
from replies
window own as (partition by slice, slice_value, pool)

-- One row per slice: how its rate is estimated, and the line that prediction-powered inference (PPI++) fits to
-- the drawn labels. The slope says how far to trust the reader; at 0 the rate is that of the labels alone.
with counted as (
    select
        slice,
        slice_value,
        count(*) as replies,
        count(label) as labelled,
        count(*) filter (not known) as drawn_from,
        count(*) filter (drawn) as random_labels,
        covar_pop(label, p_correction) filter (drawn) / nullif(var_pop(p_correction) filter (drawn), 0) as fitted,
        sum(stands_for) as sampled,
        max(stands_for) * drawn_from / sampled as heaviest,
        weighted_avg(label, stands_for) as drawn_label,
        weighted_avg(p_correction, stands_for) as drawn_score
    from scanned_replies
    group by all
)

select
    slice, slice_value, replies, labelled, drawn_from, random_labels, sampled, heaviest,
    case when labelled = replies then 'labels' when random_labels >= 20 then 'prediction_powered' else 'reader' end as method,
    least(greatest(coalesce(fitted, 0), 0), 1) as slope,
    drawn_label - slope * drawn_score as intercept
from counted

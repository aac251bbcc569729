-- One row per mistake that came back after it was corrected, commonest first. Corrections in a row count once.
with ranked as (
    select *, row_number() over (partition by episode order by position) as within_episode
    from timed_corrections
)

select
    mistake_id,
    any_value(mistake) as mistake,
    any_value(topic_id) as topic_id,
    count(distinct episode) as times,
    count(distinct group_id) as conversations,
    min(logged_at) as first_seen,
    max(logged_at) as last_seen,
    list(turn_id order by within_episode, logged_at, turn_id)[:3] as examples
from ranked
group by mistake_id
having times > 1
order by times desc, mistake_id

-- One row per topic, largest first. The trend asks whether the later half of the replies has more of the topic's
-- conversations than chance would give it. The examples are the most typical corrections that differ.
with ranked as (
    select
        *,
        row_number() over (partition by topic_id, lower(reply) order by typicality desc, turn_id) as within_wording,
        row_number() over (partition by mistake_id order by typicality desc, turn_id) as within_mistake
    from timed_corrections
),

counted as (
    select
        topic_id,
        any_value(topic) as topic,
        count(*) as corrections,
        count(distinct group_id) as conversations,
        count(*) filter (not is_later) as earlier,
        count(*) filter (is_later) as later,
        count(distinct group_id) filter (is_later) as lately,
        lately + count(distinct group_id) filter (not is_later) as dated,
        nullif(any_value(later_share), 0) as expected,
        list(turn_id order by within_wording, within_mistake, typicality desc, turn_id)[:3] as examples
    from ranked
    group by topic_id
),

tested as (
    select *, (abs(lately - dated * expected) - 0.5) / sqrt(dated * expected * (1 - expected)) >= 1.96 as is_clear
    from counted
)

select
    topic_id, topic, corrections, conversations,
    corrections / sum(corrections) over () as share,
    earlier, later,
    case
        when expected is null or dated = 0 then null
        when dated < 6 then 'too few for a trend'
        when not is_clear then 'no clear change'
        when lately > dated * expected then 'rising'
        else 'falling'
    end as trend,
    examples
from tested
order by topic_id

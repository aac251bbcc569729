-- One row per difference between two arms of a benchmark. A NULL subject or condition stands for every one;
-- a NULL `minus` or `minus_condition`, for the same as the first arm's.
with gaps (metric, of_metric, subject, condition, minus, minus_condition) as (
    values
        ('gap_vs_notes', 'accuracy', null, null, 'notes', null),
        ('gap_vs_reply_only', 'accuracy', null, 'world_model', null, 'reply_only'),
        ('steering_gap', 'cortex_accuracy', 'cortex', null, 'none', null),
        ('steering_gap', 'cortex_accuracy', 'contrastive', null, 'none', null),
        ('steering_gap', 'cortex_accuracy', 'cortex_prefix', null, 'prefix', null),
        ('cortex_gap_vs_lexical', 'cortex_uptake', null, null, null, 'lexical'),
        ('cortex_gap_vs_text', 'cortex_uptake', null, null, null, 'text'),
        ('recall_gap', 'recall', 'auto_prefix', null, 'hand_prefix', null),
        ('co_recall_gap', 'co_recall', 'auto_prefix', null, 'hand_prefix', null),
        ('qa_gap', 'qa_accuracy', 'taught', null, 'plain', null),
        ('chat_gap', 'chat_accuracy', 'served', null, 'nearest', null),
        ('fact_gap', 'fact_accuracy', 'served', null, 'nearest', null),
        ('code_gap', 'code_accuracy', null, null, 'plain', null),
        ('code_gap_vs_nearest', 'code_accuracy', 'taught', null, 'nearest', null),
        ('weights_gap', 'weights_accuracy', null, null, 'plain', null),
        ('weights_gap_vs_fine_tuned', 'weights_accuracy', 'adapter', null, 'fine_tuned', null),
        ('gate_gap', 'gate_accuracy', 'adapter', null, 'plain', null)
),

arms as (
    select distinct metric, subject, condition
    from observations
    semi join bench_turns using (turn_id)
)

select
    gaps.metric,
    arms.subject,
    arms.condition,
    of_metric,
    arms.subject as of_subject,
    coalesce(gaps.minus, arms.subject) as minus,
    gaps.minus_condition
from gaps
join arms
    on arms.metric = of_metric
    and arms.subject = coalesce(gaps.subject, arms.subject)
    and arms.condition is not distinct from coalesce(gaps.condition, arms.condition)
where arms.subject is distinct from gaps.minus and coalesce(arms.condition != gaps.minus_condition, true)

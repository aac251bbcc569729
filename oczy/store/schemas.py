"""The stored tables, with the DuckDB type of each column. A stage's declaration says which it writes."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from oczy.core.replies import KIND_COLUMNS


def parse_columns(text: str) -> dict[str, str]:
    """From "a b VARCHAR, c BIGINT": each run of names has the type that follows it."""
    return {name: run.split()[-1] for run in text.split(",") for name in run.split()[:-1]}


class Table:
    """`sharded` says how it is stored where its text and vectors lie in shards."""

    def __init__(
        self, name: str, columns: str, sharded: "Sharded | None" = None, has_view: bool = True
    ) -> None:
        self.name, self.file, self.sharded, self.has_view = name, f"{name}.parquet", sharded, has_view
        self.columns = parse_columns(columns)
        self.view_columns = self.columns | parse_columns(sharded.more_columns if sharded else "")
        self.blank = dict.fromkeys(self.columns)


class Sharded(NamedTuple):
    """The artifact holds a listing, whose `reading` and `shard` lead to the rest of each row."""

    listing: Table
    select: str  # the table's columns, from `listed` and `shard`
    more_columns: str = ""


Views = Mapping[Table, Collection[str]]
"""Each table that has a view, with the stages that write it."""
Stored = Mapping[Table, Collection[Path]]
"""Each of those tables, with the artifacts that hold one run's rows of it."""


_TURN = """
    turn_id VARCHAR, seed position BIGINT, lesson_set episode_id group_id kind category request note
    note_source prompt answer reply reply_style reply_family expected outcome label_source VARCHAR,
    has_history note_cut answer_cut note_passes named_rival BOOLEAN, note_match signal plasticity DOUBLE"""
_FLAGS = "label_lost meaning_turned still_fires BOOLEAN"
_ARM = "modulator condition unfit_reason VARCHAR, reads_outcome BOOLEAN"
_ESTIMATE = "value ci_low ci_high DOUBLE, n n_groups BIGINT, reason VARCHAR"
STRIP_FLAGS = list(parse_columns(_FLAGS))

_KINDS = f"reply_kind VARCHAR, {' '.join(KIND_COLUMNS)} DOUBLE"
_SHARD = """
    reading group_id request answer reply stripped_reply VARCHAR, history_turns BIGINT, text_cut BOOLEAN,
    hidden reply_hidden stripped_hidden FLOAT[]"""
SHARD = Table("shard", _SHARD)  # stripped_*: NULL if stripping changes nothing
READ_SHARD = Table(  # of the bundled reader, which has no hidden states
    "shard", f"{_SHARD}, p_correction DOUBLE, {_KINDS}, subject FLOAT[]"
)
LOG_TURNS = Table(
    "log_turns", "turn_id group_id VARCHAR, position BIGINT, outcome label_source extra reading shard VARCHAR"
)
LOG_REPLIES = Table("log_replies", f"turn_id VARCHAR, {_FLAGS}, reading shard VARCHAR")
TRACES = Table(
    "traces",
    f"{_TURN}, logprobs DOUBLE[], hidden reply_hidden FLOAT[]",
    Sharded(
        LOG_TURNS,
        "turn_id, position, listed.group_id, 'log' AS kind, request, answer, reply, outcome, label_source, "
        "history_turns > 0 AS has_history, hidden, reply_hidden, text_cut, extra::JSON AS extra",
        "text_cut BOOLEAN, extra JSON",
    ),
)
STRIPPED_REPLIES = Table(
    "stripped_replies",
    f"turn_id reply VARCHAR, {_FLAGS}, reply_hidden FLOAT[]",
    Sharded(
        LOG_REPLIES,
        f"turn_id, coalesce(stripped_reply, reply) AS reply, {', '.join(STRIP_FLAGS)}, "
        "coalesce(stripped_hidden, reply_hidden) AS reply_hidden",
    ),
)
EXCHANGES = Table(
    "exchanges", "group_id reply VARCHAR, corrected BOOLEAN, reply_hidden FLOAT[]", has_view=False
)
SCORES = Table(
    "scores",
    "turn_id group_id VARCHAR, p_corrected p_correction DOUBLE, has_marker BOOLEAN, "
    f"unfit_reason reader_unfit_reason VARCHAR, {_KINDS}",
)
POOLS = Table("pools", "turn_id VARCHAR, pool BIGINT", has_view=False)
TURN_SLICES = Table(
    "turn_slices", "turn_id VARCHAR, logged_at TIMESTAMP, time_column slice slice_value VARCHAR"
)
CORRECTIONS = Table(
    "corrections",
    """turn_id group_id VARCHAR, position BIGINT, request answer reply reply_kind VARCHAR,
    p_correction DOUBLE, label_source VARCHAR, topic_id BIGINT, topic VARCHAR, mistake_id BIGINT,
    mistake VARCHAR, episode BIGINT, typicality DOUBLE""",
)
CORRECTION_RATES = Table(
    "correction_rates",
    "slice slice_value VARCHAR, rate ci_low ci_high DOUBLE, method VARCHAR, reader_rate DOUBLE, "
    "corrections n n_groups labelled random_labels unsampled BIGINT",
)
REPLY_KINDS = Table(
    "reply_kinds", "reply_kind VARCHAR, replies BIGINT, share ci_low ci_high DOUBLE, n n_groups BIGINT"
)
TOPICS = Table(
    "topics",
    "topic_id BIGINT, topic VARCHAR, corrections conversations BIGINT, share DOUBLE, earlier later BIGINT, "
    "trend VARCHAR, examples VARCHAR[]",
)
RECURRING_MISTAKES = Table(
    "recurring_mistakes",
    "mistake_id BIGINT, mistake VARCHAR, topic_id times conversations BIGINT, "
    "first_seen last_seen TIMESTAMP, examples VARCHAR[]",
)
PREDICTIONS = Table(
    "predictions",
    "turn_id critic VARCHAR, fold BIGINT, p_corrected uncertainty value discounted_return p_scope DOUBLE, "
    "unfit_reason VARCHAR",
)
REPLAY_TURNS = Table("replay_turns", f"{_ARM}, {_TURN}, {_FLAGS}")
MODULATOR_SIGNALS = Table("modulator_signals", f"{_ARM}, turn_id VARCHAR, signal plasticity DOUBLE")
_BENCH = "bench subject modulator phase unfit_reason VARCHAR"
BENCH_TURNS = Table(
    "bench_turns",
    f"{_BENCH}, {_TURN}, filler_tokens BIGINT, marked BOOLEAN, failure VARCHAR, "
    "prompt_tokens held_bytes BIGINT",
)
ADAPTER_EXAMPLES = Table(
    "adapter_examples", "role VARCHAR, note_id BIGINT, request answer VARCHAR, ends BOOLEAN, evidence VARCHAR"
)
ADAPTER_NOTES = Table(
    "adapter_notes",
    "note_id BIGINT, note_key kind request note VARCHAR, examples asked passed BIGINT, took BOOLEAN, "
    "reason VARCHAR",
)
ADAPTER_GATES = Table("adapter_gates", "passed BOOLEAN, reason VARCHAR")
MEMORY_SIZES = Table("memory_sizes", "subject modulator VARCHAR, seed bytes traces summaries BIGINT")
METRICS = Table("metrics", f"metric subject condition VARCHAR, {_ESTIMATE}")
METRIC_SLICES = Table("metric_slices", f"metric subject condition slice slice_value VARCHAR, {_ESTIMATE}")
VERDICTS = Table("verdicts", f"metric subject verdict VARCHAR, {_ESTIMATE}")

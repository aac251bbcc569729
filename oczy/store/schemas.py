"""The stored tables: which stage writes each, and its columns with their DuckDB types."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Table(NamedTuple):
    name: str
    stage: str
    columns: dict[str, str]
    on_logs: "OnLogs | None" = None  # if a run on logs stores it otherwise
    more_stages: tuple[str, ...] = ()  # that write rows of it too

    @property
    def file(self) -> str:
        return f"{self.name}.parquet"

    @property
    def stages(self) -> set[str]:
        return {self.stage, *self.more_stages, *([self.on_logs.listing.stage] if self.on_logs else [])}

    @property
    def view_columns(self) -> dict[str, str]:
        return self.columns | (self.on_logs.more_columns if self.on_logs else {})

    def folders_in(self, artifacts: Mapping[str, Path]) -> list[Path]:
        return [artifacts[stage] for stage in sorted(self.stages) if stage in artifacts]


class OnLogs(NamedTuple):
    """The artifact holds a listing, whose `reading` and `shard` lead to the rest of each row."""

    listing: Table
    select: str  # the table's columns, from `listed` and `shard`
    more_columns: dict[str, str]


def _of(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


_TURN = (
    _of("VARCHAR", "turn_id")
    | _of("BIGINT", "seed position")
    | _of("VARCHAR", "lesson_set episode_id group_id kind category request note note_source prompt answer")
    | _of("VARCHAR", "reply reply_style reply_family expected outcome label_source")
    | _of("BOOLEAN", "has_history note_cut answer_cut note_passes named_rival")
    | _of("DOUBLE", "note_match signal plasticity")
)
STRIP_FLAGS = _of("BOOLEAN", "label_lost meaning_turned still_fires")
_ARM = _of("VARCHAR", "modulator condition unfit_reason") | _of("BOOLEAN", "reads_outcome")
_ESTIMATE = _of("DOUBLE", "value ci_low ci_high") | _of("BIGINT", "n n_groups") | _of("VARCHAR", "reason")

SHARD = Table(
    "shard",
    "encode",
    _of("VARCHAR", "reading group_id request answer reply stripped_reply")
    | {"history_turns": "BIGINT", "text_cut": "BOOLEAN"}
    | _of("FLOAT[]", "hidden reply_hidden stripped_hidden"),  # stripped_*: NULL if stripping changes nothing
)
LOG_TURNS = Table(
    "log_turns",
    "encode",
    _of("VARCHAR", "turn_id group_id")
    | {"position": "BIGINT"}
    | _of("VARCHAR", "outcome label_source extra reading shard"),
)
LOG_REPLIES = Table(
    "log_replies", "strip", _of("VARCHAR", "turn_id") | STRIP_FLAGS | _of("VARCHAR", "reading shard")
)

TRACES = Table(
    "traces",
    "rollout",
    _TURN | {"logprobs": "DOUBLE[]"} | _of("FLOAT[]", "hidden reply_hidden"),
    OnLogs(
        LOG_TURNS,
        "turn_id, position, listed.group_id, 'log' AS kind, request, answer, reply, outcome, label_source, "
        "history_turns > 0 AS has_history, hidden, reply_hidden, text_cut, extra::JSON AS extra",
        {"text_cut": "BOOLEAN", "extra": "JSON"},
    ),
)
STRIPPED_REPLIES = Table(
    "stripped_replies",
    "strip",
    _of("VARCHAR", "turn_id reply") | STRIP_FLAGS | _of("FLOAT[]", "reply_hidden"),
    OnLogs(
        LOG_REPLIES,
        f"turn_id, coalesce(stripped_reply, reply) AS reply, {', '.join(STRIP_FLAGS)}, "
        "coalesce(stripped_hidden, reply_hidden) AS reply_hidden",
        {},
    ),
)
EXCHANGES = Table(
    "exchanges",
    "strip",
    _of("VARCHAR", "group_id reply") | {"corrected": "BOOLEAN", "reply_hidden": "FLOAT[]"},
)
SCORES = Table(
    "scores",
    "score",
    _of("VARCHAR", "turn_id group_id")
    | _of("DOUBLE", "p_corrected p_correction")
    | {"has_marker": "BOOLEAN"}
    | _of("VARCHAR", "unfit_reason reader_unfit_reason"),
)
PREDICTIONS = Table(
    "predictions",
    "critic",
    _of("VARCHAR", "turn_id critic")
    | _of("BIGINT", "fold")
    | _of("DOUBLE", "p_corrected uncertainty value discounted_return p_scope")
    | _of("VARCHAR", "unfit_reason"),
)
REPLAY_TURNS = Table("replay_turns", "replay", _ARM | _TURN | STRIP_FLAGS)
MODULATOR_SIGNALS = Table(
    "modulator_signals", "replay", _ARM | _of("VARCHAR", "turn_id") | _of("DOUBLE", "signal plasticity")
)
BENCH_TURNS = Table(
    "bench_turns",
    "memory",
    _of("VARCHAR", "bench subject modulator phase unfit_reason")
    | _TURN
    | {"filler_tokens": "BIGINT", "marked": "BOOLEAN"},
    more_stages=("cortex", "needle", "qa"),
)
MEMORY_SIZES = Table(
    "memory_sizes",
    "memory",
    _of("VARCHAR", "subject modulator") | _of("BIGINT", "seed bytes traces summaries"),
)
METRICS = Table("metrics", "metrics", _of("VARCHAR", "metric subject condition") | _ESTIMATE)
METRIC_SLICES = Table(
    "metric_slices", "metrics", _of("VARCHAR", "metric subject condition slice slice_value") | _ESTIMATE
)
VERDICTS = Table("verdicts", "metrics", _of("VARCHAR", "metric subject verdict") | _ESTIMATE)

TABLES = (
    TRACES,
    STRIPPED_REPLIES,
    PREDICTIONS,
    REPLAY_TURNS,
    MODULATOR_SIGNALS,
    METRICS,
    METRIC_SLICES,
    VERDICTS,
    SCORES,
    BENCH_TURNS,
    MEMORY_SIZES,
)

"""The stored tables: which stage writes each, and its columns with their DuckDB types."""

from typing import NamedTuple


class Table(NamedTuple):
    name: str
    stage: str
    columns: dict[str, str]

    @property
    def file(self) -> str:
        return f"{self.name}.parquet"


def _of(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


_TURN = (
    _of("VARCHAR", "turn_id")
    | _of("BIGINT", "seed position")
    | _of("VARCHAR", "lesson_set episode_id group_id kind category request note prompt answer")
    | _of("VARCHAR", "reply reply_style reply_family expected outcome label_source")
    | _of("BOOLEAN", "has_history note_cut answer_cut note_passes named_rival")
    | _of("DOUBLE", "note_match signal plasticity")
)
STRIP_FLAGS = _of("BOOLEAN", "label_lost meaning_turned still_fires")
_ARM = _of("VARCHAR", "modulator condition unfit_reason") | _of("BOOLEAN", "reads_outcome")
_ESTIMATE = _of("DOUBLE", "value ci_low ci_high") | _of("BIGINT", "n n_groups") | _of("VARCHAR", "reason")

TRACES = Table("traces", "rollout", _TURN | {"logprobs": "DOUBLE[]"} | _of("FLOAT[]", "hidden reply_hidden"))
STRIPPED_REPLIES = Table(
    "stripped_replies",
    "strip",
    _of("VARCHAR", "turn_id reply") | STRIP_FLAGS | _of("FLOAT[]", "reply_hidden"),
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
)

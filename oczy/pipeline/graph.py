"""Every stage, declared once. Its key, its flow, its views and its status follow from this."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from oczy.agent.matcher import WEIGHTS
from oczy.consolidation import ANCHORS, PROMPTS
from oczy.critic.reader import REPLIES
from oczy.store import schemas
from oczy.store.schemas import Stored, Table, Views


@dataclass(frozen=True)
class Stage:
    path: str  # of the module in `oczy.stages` that builds it; the last part is the stage's name
    inputs: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # it can read no others; with "model" comes the model itself
    tables: tuple[Table, ...] = ()  # that it writes
    source: Literal["lessons", "logs", "chats", "facts", "library", "notes", "taught"] | None = (
        None  # the user's data
    )
    calls_modulators: bool = False  # the user's own; with the setting "grader" comes their grader
    trains: bool = False  # an adapter, and so is given the model's safetensors
    reads_sql: bool = False
    templates: str | None = None  # a folder of the package whose files it reads
    data: tuple[str, ...] = ()  # the bundled files that it reads

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def module(self) -> str:
        return f"oczy.stages.{self.path}"

    @property
    def is_private(self) -> bool:
        """Its prompts hold what users may erase, so its model calls are not kept."""
        return self.source in ("logs", "notes")

    @property
    def uses_model(self) -> bool:
        return "model" in self.settings


def metrics_of(*inputs: str) -> Stage:
    tables = (schemas.METRICS, schemas.METRIC_SLICES, schemas.VERDICTS)
    return Stage("metrics", inputs, ("split", "metrics"), tables, reads_sql=True)


def metrics_and_report(package: str, *inputs: str) -> tuple[Stage, Stage]:
    report = Stage(f"{package}.report", (*inputs, "metrics"), ("split", "metrics"), reads_sql=True)
    return metrics_of(*inputs), replace(report, templates="report/templates")


def with_agents(stage: Stage) -> Stage:
    """For a stage that runs the assistant: what that reads."""
    settings = ("model", "seeds", "agent", "consolidation", "index", "cortex", "markers", *stage.settings)
    return replace(stage, settings=settings, data=(REPLIES, WEIGHTS, *stage.data))


_CONVERSING = ("conversation", "grader")
_REPLAYING = (*_CONVERSING, "replay")
_STRIPPED = (schemas.STRIPPED_REPLIES, schemas.EXCHANGES)
_REPLAYED = (schemas.REPLAY_TURNS, schemas.MODULATOR_SIGNALS)
_BENCHED = (schemas.BENCH_TURNS,)

CURRICULUM = (
    Stage("curriculum.curriculum", (), ("limit",), source="lessons"),
    with_agents(Stage("curriculum.rollout", ("curriculum",), (*_CONVERSING, "rollout"), (schemas.TRACES,))),
    Stage("curriculum.strip", ("curriculum", "rollout"), ("model", "markers"), _STRIPPED),
    Stage("curriculum.critic", ("rollout", "strip"), ("critic", "markers"), (schemas.PREDICTIONS,)),
    with_agents(
        Stage("curriculum.replay", ("curriculum", "critic"), _REPLAYING, _REPLAYED, calls_modulators=True)
    ),
    *metrics_and_report("curriculum", "rollout", "critic", "replay"),
)
_ENCODE = Stage("logs.encode", (), ("model", "markers", "logs"), (schemas.TRACES,), source="logs")
_SCORE = Stage("logs.score", ("encode", "critic"), ("markers",), (schemas.SCORES,))
LOGS = (
    _ENCODE,
    Stage("logs.strip", ("encode",), ("markers",), (schemas.STRIPPED_REPLIES,)),
    Stage("logs.critic", ("encode",), ("critic", "markers"), (schemas.PREDICTIONS,)),
    _SCORE,
    Stage(
        "logs.replay",
        ("encode", "critic"),
        ("markers", "replay"),
        _REPLAYED,
        calls_modulators=True,
        data=(REPLIES, WEIGHTS),
    ),
    *metrics_and_report("logs", "encode", "critic", "score", "replay"),
)
SCORING = (_ENCODE, _SCORE, metrics_of("encode", "score"))  # with another run's critic
_READ = (schemas.TRACES, schemas.SCORES, schemas.POOLS)
_RATED = (
    schemas.TURN_SLICES,
    schemas.CORRECTION_RATES,
    schemas.REPLY_KINDS,
    schemas.TOPICS,
    schemas.RECURRING_MISTAKES,
)
_SCANNED = ("split", "metrics", "scan")
SCAN = (
    Stage("scan.read", (), ("markers",), _READ, source="logs", data=(REPLIES,)),
    metrics_of("read"),
    Stage("scan.topics", ("read",), ("scan",), (schemas.CORRECTIONS,)),
    Stage("scan.rates", ("read", "topics"), _SCANNED, _RATED, reads_sql=True),
    Stage("scan.report", ("read", "metrics", "topics", "rates"), _SCANNED, templates="report/templates"),
)
_TRAINED = ("curriculum", "rollout", "strip", "critic")
_QUESTIONS = ("bench/general.json", "bench/code.json")
_PHRASINGS = ("phrasings/chat.json",)
_FOR_EXAMPLES = (PROMPTS, ANCHORS)
_GATED = (schemas.ADAPTER_NOTES, schemas.ADAPTER_GATES, *_BENCHED)
CONSOLIDATION = (
    with_agents(
        Stage("weights.examples", (), ("examples",), (schemas.ADAPTER_EXAMPLES,), "notes", data=_FOR_EXAMPLES)
    ),
    Stage("weights.adapter", ("examples",), ("model", "seeds", "adapter"), trains=True, data=(PROMPTS,)),
    Stage(
        "weights.gate", ("examples", "adapter"), ("model", "agent", "gate"), _GATED, "notes", data=_QUESTIONS
    ),
    *metrics_and_report("weights", "gate"),
)
_BENCHES = (
    Stage("bench.memory", _TRAINED, (*_REPLAYING, "critic", "bench"), (*_BENCHED, schemas.MEMORY_SIZES)),
    Stage("bench.cortex", ("curriculum", "critic"), (*_REPLAYING, "bench"), _BENCHED),
    Stage("bench.needle", (), ("limit", "needle"), _BENCHED, data=("bench/needle.json",)),
    Stage("bench.qa", ("curriculum",), (*_CONVERSING, "limit", "qa"), _BENCHED, data=_QUESTIONS),
    Stage("bench.chat", (), ("limit", "bench"), _BENCHED, source="chats"),
    Stage("bench.facts", (), ("limit", "bench"), _BENCHED, source="facts", data=_PHRASINGS),
    Stage("bench.code", (), ("limit", "split", "code"), _BENCHED, source="library"),
    Stage(
        "bench.weights",
        (),
        ("limit", "split", "grader", "bench", "examples", "adapter"),
        _BENCHED,
        source="taught",
        trains=True,
        data=(*_FOR_EXAMPLES, *_PHRASINGS, *_QUESTIONS),
    ),
)
BENCHES = tuple(map(with_agents, _BENCHES))

NAMES = tuple(dict.fromkeys(stage.name for stage in (*CURRICULUM, *LOGS, *SCORING, *SCAN, *CONSOLIDATION)))
SCAN_ONLY = {stage.name for stage in SCAN} - {stage.name for stage in LOGS}
ALL = (*CURRICULUM, *LOGS, *SCORING, *SCAN, *CONSOLIDATION, *BENCHES)
VIEWS: Views = {
    table: {stage.name for stage in ALL if table in stage.tables}
    for each in ALL
    for table in each.tables
    if table.has_view
}
VIEW_NAMES = ("runs", "stage_times", *(table.name for table in VIEWS))


def tables_in(artifacts: Mapping[str, Path]) -> Stored:
    return {table: [artifacts[name] for name in artifacts if name in VIEWS[table]] for table in VIEWS}

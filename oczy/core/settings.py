"""Every setting, with its default and its bounds. docs/settings.md explains them."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool

T = TypeVar("T")


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is repeated")
    return values


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _layer(value: Any) -> Any:
    if not ((type(value) is int and value >= 1) or (type(value) is float and 0 <= value <= 1)):
        raise ValueError("a layer is a block number from 1 up, or a fraction of the depth such as 0.6")
    return value


Several = Annotated[tuple[T, ...], BeforeValidator(_listed), Field(min_length=1), AfterValidator(_distinct)]
Layer = Annotated[int | float, BeforeValidator(_layer)]
Count = Annotated[int, Field(ge=1, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Text = Annotated[str, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0, strict=True)]
Weight = Annotated[float, Field(ge=0, strict=True)]
Bench = Literal["memory", "cortex", "needle", "qa", "chat", "facts", "code", "weights"]
Memory = Literal["none", "semantic", "notes", "hippocampus", "slots", "index", "slots_index", "terms"]

# Settings that enter no key. A path or a name counts through the content that it leads to.
UNKEYED = frozenset(
    {"curriculum", "model.source", "model.revision", "model.weights", "model.threads"}
    | {"dask.workers", "dask.address", "dask.patience", "logs.dataset", "logs.critic", "bench.names"}
    | {"scan.enabled", "bench.data", "adapter.memory", "adapter.user", "adapter.device"}
    | {"examples.most_notes"}
    | {"serve.context", "serve.slots", "serve.queue", "serve.body_bytes", "serve.max_tokens"}
    | {
        "serve.skip_chores",
        "upstream.concurrency",
        "upstream.retries",
        "upstream.timeout",
        "upstream.patience",
    }
    | {"upstream.url", "upstream.model", "upstream.revision", "upstream.options"}  # the writer's fingerprint
)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelSettings(Section):
    source: Text = "HuggingFaceTB/SmolLM2-360M-Instruct"
    revision: Text | None = None
    weights: Literal["q8_0", "bf16", "f16", "f32"] = "q8_0"
    chat_template: Text | None = None
    layers: Several[Layer] = (0.625,)
    reply_layers: Several[Layer] = (0.625,)
    pooling: Literal["mean", "last"] = "mean"
    max_tokens: Count = 32
    echo_penalty: Weight = 0.0
    note_bonus: Weight = 0.0
    context: Annotated[Count, Field(ge=256, le=1 << 17)] = 2048
    batch: Annotated[Count, Field(le=256)] = 32
    threads: Count | None = None
    n_gpu_layers: Annotated[int, Field(ge=-1, strict=True)] = 0


class ConversationSettings(Section):
    practice_share: Share = 0.5
    chatter_share: Share = 0.25


class AgentSettings(Section):
    memory: Memory = "semantic"
    capacity: Count = 20_000
    standing: Count = 16
    note_characters: Count = 300_000
    applies: Share = 0.5
    note_tokens: Count = 128
    min_match: Share = 0.2
    chat_match: Share = 0.4
    key_layers: Several[Layer] = (0.0625, 0.375, 0.875)


class ConsolidationSettings(Section):
    load: Count = 64
    strength: Positive = 1.0
    scaled: StrictBool = False
    cap: Positive = 10.0


class IndexSettings(Section):
    rows: Annotated[Count, Field(ge=64)] = 256
    rank: Annotated[Count, Field(ge=8)] = 8
    adapter: StrictBool = True
    insertion: Literal["direct", "hinge"] = "hinge"
    weight: Weight = 1.5


class CortexSettings(Section):
    mode: Literal["off", "state", "contrastive"] = "off"
    size: Count = 128
    layers: Several[Layer] = (0.9, 0.97)
    strength: Weight = 1.5


class ExampleSettings(Section):
    answer_tokens: Count = 48
    anchors: Annotated[int, Field(ge=0, strict=True)] = 400
    most_notes: Count = 2000


class AdapterSettings(Section):
    memory: Text | None = None
    user: Text | None = None
    rank: Annotated[Count, Field(le=256)] = 16
    first_layer: Annotated[Share, Field(lt=1)] = 0.7
    epochs: Count = 5
    learning_rate: Positive = 0.002
    kl_weight: Weight = 3.0
    device: Annotated[str, Field(pattern=r"^(cpu|(cuda|mps|xpu)(:\d+)?)$")] | None = None


class GateSettings(Section):
    harm: Share = 0.05
    took: Share = 0.25
    questions: Count | None = None
    answer_tokens: Count = 48


class BenchSettings(Section):
    names: Several[Bench] | None = None
    memories: Several[Memory] = ("semantic", "notes", "hippocampus", "slots", "index", "slots_index", "terms")
    cortex_groups: Count = 20
    data: Text | None = None
    answer_tokens: Count = 64
    nights: Count = 4
    fine_tune_epochs: Count = 20


class NeedleSettings(Section):
    cases: Count = 48
    filler_tokens: Several[Annotated[Count, Field(le=1 << 16)]] = (512, 4096)


class QaSettings(Section):
    answer_tokens: Count = 32


class CodeSettings(Section):
    answer_tokens: Count = 96
    seconds: Annotated[Count, Field(le=3600)] = 3
    megabytes: Annotated[Count, Field(ge=64, le=1 << 20)] = 512


class RolloutSettings(Section):
    untaught_share: Annotated[Share, Field(lt=1)] = 0.2


class CriticSettings(Section):
    hidden_units: Count = 16
    folds: Annotated[Count, Field(ge=2)] | None = None
    epochs: Count = 60
    learning_rate: Positive = 0.03
    penalty: Weight = 0.005
    gamma: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.95
    max_turns: Count = 20_000


class ReplaySettings(Section):
    modulators: Several[Text] | None = None
    signal: Literal["soft", "binary"] = "soft"
    threshold: Annotated[Share, Field(gt=0, lt=1)] = 0.3


class MetricsSettings(Section):
    resamples: Annotated[Count, Field(ge=100)] = 1000


class LogSettings(Section):
    dataset: Text | None = None
    critic: Text | None = None
    history_tokens: Annotated[int, Field(ge=0, strict=True)] = 512
    message_tokens: Annotated[Count, Field(ge=8)] = 384


class ScanSettings(Section):
    enabled: StrictBool = False
    by: Several[Text] | None = None
    time: Text | None = None
    day_first: StrictBool | None = None
    threshold: Share = 0.5
    random_labels: Several[Literal["sheet_random", "import", "feedback", "judge"]] = ("sheet_random",)
    topic_similarity: Share = 0.3
    mistake_similarity: Share = 0.55


class ServeSettings(Section):
    context: Annotated[Count, Field(ge=256, le=1 << 20)] = 8192
    slots: Annotated[Count, Field(le=256)] = 8
    queue: Annotated[int, Field(ge=0, strict=True)] = 64
    body_bytes: Count | None = None
    max_tokens: Count = 512
    skip_chores: StrictBool = True


class UpstreamSettings(Section):
    url: Text | None = None
    model: Text | None = None
    revision: Text | None = None
    options: Text | None = None
    concurrency: Annotated[Count, Field(le=1024)] = 4
    retries: Annotated[int, Field(ge=0, strict=True)] = 6
    timeout: Positive = 600.0
    patience: Positive = 5.0


class DaskSettings(Section):
    workers: Annotated[int, Field(ge=0, strict=True)] = 0
    address: Text | None = None
    patience: Count = 300


class Settings(Section):
    curriculum: Text | None = None
    limit: Count | None = None
    seeds: Several[Annotated[int, Field(ge=0, lt=1 << 63, strict=True)]] = (0,)
    split: Literal["all", "dev", "test"] = "all"
    grader: Text | None = None
    markers: Several[Text] = (
        "no, ",
        "no:",
        "wrong, ",
        "wrong:",
        "correction:",
        "correct:",
        "expected:",
        "not what i meant",
        "i meant",
        "actually,",
        "rather than",
    )
    model: ModelSettings = ModelSettings()
    upstream: UpstreamSettings = UpstreamSettings()
    conversation: ConversationSettings = ConversationSettings()
    agent: AgentSettings = AgentSettings()
    consolidation: ConsolidationSettings = ConsolidationSettings()
    index: IndexSettings = IndexSettings()
    cortex: CortexSettings = CortexSettings()
    rollout: RolloutSettings = RolloutSettings()
    critic: CriticSettings = CriticSettings()
    replay: ReplaySettings = ReplaySettings()
    metrics: MetricsSettings = MetricsSettings()
    examples: ExampleSettings = ExampleSettings()
    adapter: AdapterSettings = AdapterSettings()
    gate: GateSettings = GateSettings()
    bench: BenchSettings = BenchSettings()
    needle: NeedleSettings = NeedleSettings()
    qa: QaSettings = QaSettings()
    code: CodeSettings = CodeSettings()
    logs: LogSettings = LogSettings()
    scan: ScanSettings = ScanSettings()
    serve: ServeSettings = ServeSettings()
    dask: DaskSettings = DaskSettings()

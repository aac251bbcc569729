"""Every setting, with its default, its bounds and its meaning. `make docs` makes the reference of them."""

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
    {"curriculum", "model.source", "model.revision", "model.weights", "model.kernels", "model.threads"}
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
    """The local model: docs/reference/models.md."""

    source: Text = "HuggingFaceTB/SmolLM2-360M-Instruct"
    """A GGUF file, `repo:file.gguf`, or a Llama safetensors repo or folder."""
    revision: Text | None = None
    """A Hugging Face revision. Null is a pinned commit for the SmolLM2 models, else `main`."""
    weights: Literal["q8_0", "bf16", "f16", "f32"] = "q8_0"
    """The format that safetensors are converted to."""
    kernels: Literal["auto", "oczy", "llama.cpp"] = "auto"
    """Whose matrix products and attention the model runs on. `auto` takes oczy's where they can run."""
    chat_template: Text | None = None
    """Jinja text to use instead of the model's own template."""
    layers: Several[Layer] = (0.625,)
    """The layers joined into `hidden`. A whole number L, from 1, is the input of block L (`hidden_states[L]`
    in transformers); a decimal is a fraction of the depth."""
    reply_layers: Several[Layer] = (0.625,)
    """The same for `reply_hidden`. Blocks past the deepest are not computed."""
    pooling: Literal["mean", "last"] = "mean"
    """How a hidden vector is taken: the mean over the answer or the reply, or its last position."""
    max_tokens: Count = 32
    """The longest answer. A longer one is cut and has `answer_cut` set."""
    echo_penalty: Weight = 0.0
    """Taken off the logits of the request's content words, outside the endpoint. It harms answers that need
    one."""
    note_bonus: Weight = 0.0
    """Added to the logits of the notes' new words until each is written, outside the endpoint. Recorded
    log-probabilities are before the penalty and the bonus."""
    context: Annotated[Count, Field(ge=256, le=1 << 17)] = 4096
    """Tokens that one batch may hold. A prompt that does not fit is an error."""
    batch: Annotated[Count, Field(le=256)] = 32
    """Sequences decoded together."""
    threads: Count | None = None
    """Null uses the cores that the process may use."""
    n_gpu_layers: Annotated[int, Field(ge=-1, strict=True)] = 0
    """Passed to llama.cpp; -1 is all. It needs a GPU build of llama-cpp-python, and has not been tried on
    one."""


class ConversationSettings(Section):
    """The simulated user's conversation: docs/reference/experiment.md."""

    practice_share: Share = 0.5
    """The share of taught episodes that are asked again before the probes."""
    chatter_share: Share = 0.25
    """Small-talk turns per taught episode."""


class AgentSettings(Section):
    """The assistant's memory: docs/reference/memory.md."""

    memory: Memory = "semantic"
    """How a note is found."""
    capacity: Count = 20_000
    """The most notes in one memory, retired ones aside. More are refused."""
    standing: Count = 16
    """The most standing instructions in one memory."""
    note_characters: Count = 300_000
    """The longest note, with its request."""
    applies: Share = 0.5
    """The matcher's probability from which a note is recalled. Lower finds more, and more stray ones."""
    note_tokens: Count = 128
    """The longest recalled note. A longer one is cut and has `note_cut` set."""
    min_match: Share = 0.2
    """With another memory than `semantic`: how well a note must match a request to be recalled."""
    chat_match: Share = 0.4
    """The same in an open chat, where most requests are about nothing that was taught."""
    key_layers: Several[Layer] = (0.0625, 0.375, 0.875)
    """The layers whose states `slots` and `index` use. Shallow ones cost less."""


class ConsolidationSettings(Section):
    """The summarising of long notes, which trains nothing: docs/reference/memory.md."""

    load: Count = 64
    """So many new notes set one off."""
    strength: Positive = 1.0
    """Its strength, for `cortex.mode=state` alone."""
    scaled: StrictBool = False
    """Multiply that by the plasticity since the last one."""
    cap: Positive = 10.0
    """The most that a scaled strength can be."""


class IndexSettings(Section):
    """The memories `index` and `slots_index`: docs/reference/memory.md."""

    rows: Annotated[Count, Field(ge=64)] = 256
    """Notes in the index. `index` refuses more; in `slots_index` the weakest gives up its row."""
    rank: Annotated[Count, Field(ge=8)] = 8
    """The rank of the index's adapter."""
    adapter: StrictBool = True
    """Whether corrections train that adapter."""
    insertion: Literal["direct", "hinge"] = "hinge"
    """Whether a new row is optimised so that old requests keep theirs, or added as it is."""
    weight: Weight = 1.5
    """The weight of the index's score in `slots_index`."""


class CortexSettings(Section):
    """Steering with control vectors: docs/reference/memory.md."""

    mode: Literal["off", "state", "contrastive"] = "off"
    """What the vectors are made of."""
    size: Count = 128
    """The size of the warm and the cold state."""
    layers: Several[Layer] = (0.9, 0.97)
    """The layers that are read and steered, from 2."""
    strength: Weight = 1.5
    """The vectors' scale, shared among those layers. More makes answers repeat themselves."""


class ExampleSettings(Section):
    """What `oczy consolidate` trains on: docs/guides/consolidate.md."""

    answer_tokens: Count = 48
    """The longest answer that is taught."""
    anchors: Annotated[int, Field(ge=0, strict=True)] = 400
    """The most bundled requests on which the adapter is held to the plain model's answers."""
    most_notes: Count = 2000
    """A larger memory is refused: time and memory grow with the notes."""


class AdapterSettings(Section):
    """The LoRA adapter and its training."""

    memory: Text | None = None
    """Consolidate a memory that is kept under this name, and run nothing else. `oczy consolidate` sets it."""
    user: Text | None = None
    """Whose. Null is the shared memory."""
    rank: Annotated[Count, Field(le=256)] = 16
    """The LoRA's rank, and its alpha."""
    first_layer: Annotated[Share, Field(lt=1)] = 0.7
    """The share of the blocks, from the bottom, that are left alone."""
    epochs: Count = 5
    """Passes over the examples."""
    learning_rate: Positive = 0.002
    """AdamW's. It warms up for 10 steps, and falls to 0 over the last 60%."""
    kl_weight: Weight = 3.0
    """The weight of an anchor's token, beside a taught one's. An answer's first token counts four times."""
    device: Annotated[str, Field(pattern=r"^(cpu|(cuda|mps|xpu)(:\d+)?)$")] | None = None
    """`cpu`, `cuda`, `cuda:1`, `mps` or `xpu`. Null takes a GPU if there is one."""


class GateSettings(Section):
    """The test that an adapter must pass before it is served."""

    harm: Share = 0.05
    """The share of the unrelated questions that an adapter may lose."""
    took: Share = 0.25
    """The share of the notes that must take."""
    questions: Count | None = None
    """Ask only so many unrelated questions of each of the two topics."""
    answer_tokens: Count = 48
    """The longest answer."""


class BenchSettings(Section):
    """`oczy bench`: docs/reference/benchmarks.md."""

    names: Several[Bench] | None = None
    """Run these benchmarks, and not the replay. `oczy bench` sets it."""
    memories: Several[Memory] = ("semantic", "notes", "hippocampus", "slots", "index", "slots_index", "terms")
    """The memories that `memory` compares."""
    cortex_groups: Count = 20
    """The groups that `cortex` teaches."""
    data: Text | None = None
    """Your own cases for `chat`, `facts`, `code` or `weights`. `--data` sets it."""
    answer_tokens: Count = 64
    """The longest answer in `chat`, `facts` and `weights`."""
    nights: Count = 4
    """The nights of facts that `weights` teaches. With 1, that part is left out."""
    fine_tune_epochs: Count = 20
    """The epochs of the fine-tuned baseline in `weights`."""


class NeedleSettings(Section):
    """`oczy bench needle`."""

    cases: Count = 48
    """Cases for each seed. A case is a group."""
    filler_tokens: Several[Annotated[Count, Field(le=1 << 16)]] = (512, 4096)
    """Each case is tried with so much filler in each turn."""


class QaSettings(Section):
    """`oczy bench qa`."""

    answer_tokens: Count = 32
    """The longest open answer."""


class CodeSettings(Section):
    """`oczy bench code`: docs/guides/coding.md."""

    answer_tokens: Count = 96
    """The longest answer."""
    seconds: Annotated[Count, Field(le=3600)] = 3
    """The processor time of one answer's code and test. By the clock it gets four times that."""
    megabytes: Annotated[Count, Field(ge=64, le=1 << 20)] = 512
    """Its address space, on Linux."""


class RolloutSettings(Section):
    """The conversation that the critic is trained on: docs/reference/experiment.md."""

    untaught_share: Annotated[Share, Field(lt=1)] = 0.2
    """The share of groups that the rollout probes without teaching."""


class CriticSettings(Section):
    """The classifier that is trained on hidden states: docs/reference/experiment.md."""

    hidden_units: Count = 16
    """Width of the critic's tanh layer."""
    folds: Annotated[Count, Field(ge=2)] | None = None
    """Cross-validation folds. Null is one per group up to 100 groups, and ten beyond or on logs."""
    epochs: Count = 60
    """Full-batch Adam steps."""
    learning_rate: Positive = 0.03
    """Adam's step size."""
    penalty: Weight = 0.005
    """L2 penalty on the weights."""
    gamma: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.95
    """Discount of the value head."""
    max_turns: Count = 20_000
    """On logs, the most labelled turns to train on. Memory grows with it."""


class ReplaySettings(Section):
    """The comparison of learning signals: docs/reference/experiment.md."""

    modulators: Several[Text] | None = None
    """The learning signals to replay, your own as `module:function`. Null is all the bundled ones, on logs
    without `reader`; `oracle` always runs."""
    signal: Literal["soft", "binary"] = "soft"
    """`soft` spreads a critic's probability over the signals 0 to 0.2, with the threshold at 0.1. `binary`
    gives 1 above the threshold and 0 below."""
    threshold: Annotated[Share, Field(gt=0, lt=1)] = 0.3
    """The probability from which a reply is worth recalling, for all four modulators that use a critic. It is
    under a half because a missed correction is lost, while a false alarm seldom displaces a good note."""


class MetricsSettings(Section):
    """The intervals of all metrics."""

    resamples: Annotated[Count, Field(ge=100)] = 1000
    """Bootstrap replicates."""


class LogSettings(Section):
    """Runs on imported logs: docs/guides/critic.md."""

    dataset: Text | None = None
    """Run on this dataset, and not on a curriculum."""
    critic: Text | None = None
    """Only score it, with the critic of this run. `oczy score --run` sets it."""
    history_tokens: Annotated[int, Field(ge=0, strict=True)] = 512
    """The most that a logged turn sees of the turns before it."""
    message_tokens: Annotated[Count, Field(ge=8)] = 384
    """A longer logged request, answer or reply is cut. The history and three messages must fit
    `model.context`."""


class ScanSettings(Section):
    """`oczy scan`: docs/guides/scan.md."""

    enabled: StrictBool = False
    """Scan the dataset with the bundled reader. `oczy scan` sets it, and so does `oczy score` without
    `--run`."""
    by: Several[Text] | None = None
    """The columns of `--by`."""
    time: Text | None = None
    """The column with a turn's time. Null tries the usual names."""
    day_first: StrictBool | None = None
    """Whether `03/04/2026` is in April. Null tells it from the column's other dates."""
    threshold: Share = 0.5
    """The `p_correction` from which an unlabelled reply counts as a correction."""
    random_labels: Several[Literal["sheet_random", "import", "feedback", "judge"]] = ("sheet_random",)
    """The sources of labels that were drawn at random, and so may correct the rate."""
    topic_similarity: Share = 0.3
    """The least mean cosine at which two groups of corrections are one topic."""
    mistake_similarity: Share = 0.55
    """The same for one mistake."""


class ServeSettings(Section):
    """`oczy serve`: docs/reference/http.md."""

    context: Annotated[Count, Field(ge=256, le=1 << 20)] = 8192
    """Tokens that the answers under way share."""
    slots: Annotated[Count, Field(le=256)] = 8
    """Answers written at once."""
    queue: Annotated[int, Field(ge=0, strict=True)] = 64
    """Requests that may wait."""
    body_bytes: Count | None = None
    """The largest request. Null is 1 MiB, or 32 MiB with an upstream."""
    max_tokens: Count = 512
    """The longest answer, where a request does not say."""
    skip_chores: StrictBool = True
    """Neither learn from nor log a client's own requests, such as for a title."""


class UpstreamSettings(Section):
    """An OpenAI-compatible server that writes the answers: docs/guides/upstream.md."""

    url: Text | None = None
    """The server's base URL."""
    model: Text | None = None
    """That server's name for the model."""
    revision: Text | None = None
    """Any text. A new one sets the cached calls aside, for when the model changed behind its name."""
    options: Text | None = None
    """A JSON object, or a table of the settings file, whose fields are added to each call of a run or a
    judge."""
    concurrency: Annotated[Count, Field(le=1024)] = 4
    """Calls of a run or a judge under way at once."""
    retries: Annotated[int, Field(ge=0, strict=True)] = 6
    """Further tries of such a call."""
    timeout: Positive = 600.0
    """Seconds that the server may be silent."""
    patience: Positive = 5.0
    """Seconds that a served answer waits for each of learning, recall, logging and scoring."""


class DaskSettings(Section):
    """Model calls on a Dask cluster: docs/guides/schedule.md."""

    workers: Annotated[int, Field(ge=0, strict=True)] = 0
    """Start a local cluster with so many worker processes."""
    address: Text | None = None
    """Or use the Dask scheduler at this address."""
    patience: Count = 300
    """Seconds to wait while the cluster has no worker."""


class Settings(Section):
    curriculum: Text | None = None
    """A folder of lesson sets (docs/reference/curriculum.md), or the bundled `chat` (also null) or `meaning`.
    A folder of that name comes first."""
    limit: Count | None = None
    """Keep so many groups, spread over the lesson sets, and as many scripted situations. On logs, so many
    conversations."""
    seeds: Several[Annotated[int, Field(ge=0, lt=1 << 63, strict=True)]] = (0,)
    """One conversation per seed. A seed sets order, phrasing and the untaught groups."""
    split: Literal["all", "dev", "test"] = "all"
    """The groups that metrics count."""
    grader: Text | None = None
    """Your own grader, as `module:function` (docs/guides/plugins.md). Null is the bundled one."""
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
    """The keyword list: what the `lexical` baseline fires on, and the `strip` stage removes."""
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

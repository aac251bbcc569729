"""How fast oczy gets answers and hidden states out of a model, against its peers; see docs/speed.md."""

import argparse
import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any, get_args

from llama_peer import PREFILL_TOKENS, LlamaLoop
from workload import logged_conversations, replay_prompts

from oczy.core.cores import usable_cores
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Prompt
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.source import resolve_model
from oczy.model.seams import Model, Pass

Trials = dict[str, Callable[[], Any]]
_RATIOS = {  # the peer's trial, and oczy's
    "vs_llama_loop": ("llama_loop", "oczy"),
    "vs_transformers": ("transformers", "oczy"),
    "vs_transformers_by_hand": ("transformers_by_hand", "oczy"),
    "encode_vs_transformers": ("transformers_encode", "oczy_encode"),
    "encode_vs_transformers_by_hand": ("transformers_encode_by_hand", "oczy_encode"),
}


def measure(settings: ModelSettings, count: int, repeats: int) -> dict[str, Any]:
    path, threads = resolve_model(settings), settings.threads or usable_cores()
    model, loop = LocalModel(path, settings, CallCache(None)), LlamaLoop(path, threads, settings.max_tokens)
    # The peers take seconds for a prompt, so they get few. The share of the limit is taken on a full batch.
    full = replay_prompts(Model(model, model, settings.layers), max(count, settings.batch))
    prompts, logs = full[:count], logged_conversations(model, count)
    texts = [model.render(prompt) for prompt in prompts]

    def answer(asked: Sequence[Prompt]) -> list[str]:
        model.drop_cached_calls()
        return [each.text for each in model.generate(asked)]

    def tokens_for_full_batch() -> int:
        before = model.tokens_computed
        answer(full)
        return model.tokens_computed - before

    def encode() -> None:
        model.drop_cached_calls()
        list(model.read(logs, settings.layers + settings.reply_layers))

    notice("Warming up, and finding the peers' best settings")
    answer(prompts[:1])
    encode()
    loop.answer(texts[:1])
    peer_trials, peer_settings = _transformers(settings, threads, texts, logs)
    trials: Trials = {"oczy": partial(answer, prompts), "llama_loop": partial(loop.answer, texts)}
    trials |= {"oczy_full_batch": tokens_for_full_batch, "prefill": loop.prefill, "oczy_encode": encode}
    seconds, results = _interleaved(trials | peer_trials, repeats)
    rates = {
        "oczy": results["oczy_full_batch"] / seconds["oczy_full_batch"],
        "prefill_limit": PREFILL_TOKENS / seconds["prefill"],
    }
    return {
        **{key: _ratio(seconds, *pair) for key, pair in _RATIOS.items()},
        "share_of_prefill_limit": round(rates["oczy"] / rates["prefill_limit"], 3),
        "answers_agreeing": {
            name: sum(ours == theirs for ours, theirs in zip(results["oczy"], results[name], strict=True))
            for name in ("llama_loop", "transformers", "transformers_by_hand")
            if name in results
        },
        "tokens_per_second": {name: round(rate, 1) for name, rate in rates.items()},
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "transformers": peer_settings,
        **{"model": settings.source, "weights": settings.weights, "threads": threads},
        **{"prompts": count, "repeats": repeats},
    }


def _transformers(
    settings: ModelSettings, threads: int, texts: Sequence[str], logs: Sequence[Sequence[Pass]]
) -> tuple[Trials, dict[str, Any]]:
    if find_spec("transformers") is None:
        return {}, {"skipped": "not installed; in oczy's folder, run pip install '.[benchmarks]'"}
    if settings.source.endswith(".gguf"):
        return {}, {"skipped": "it needs the safetensors checkpoint, and --model is a GGUF file"}
    from transformers_peer import Transformers, best_batch

    peer = Transformers(settings.source, threads, settings.max_tokens, settings.layers[0])
    works: dict[str, tuple[Callable[..., Any], Sequence[Any]]] = {
        "transformers_by_hand": (partial(peer.answer, prefix_of=texts), texts),
        "transformers": (peer.answer, texts),
        "transformers_encode": (peer.encode, [turn[-1] for turns in logs for turn in turns]),
        "transformers_encode_by_hand": (
            partial(peer.encode, stop_early=True),
            [turns[-1][-1] for turns in logs],
        ),
    }
    peer.answer(texts[:1], 1, prefix_of=texts)
    batches = {name: best_batch(work, items, alike=items is texts) for name, (work, items) in works.items()}
    trials: Trials = {name: partial(work, items, batches[name]) for name, (work, items) in works.items()}
    return trials, {"dtype": peer.dtype, "batch": batches}


def _interleaved(trials: Trials, repeats: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Each trial's median seconds, and its last result."""
    seconds: dict[str, list[float]] = {name: [] for name in trials}
    results = {}
    for repeat in range(1, repeats + 1):
        notice(f"Repeat {repeat} of {repeats}")
        for name, trial in trials.items():
            started = time.perf_counter()
            results[name] = trial()
            seconds[name].append(time.perf_counter() - started)
    return {name: median(values) for name, values in seconds.items()}, results


def _ratio(seconds: Mapping[str, float], theirs: str, ours: str) -> float | None:
    return round(seconds[theirs] / seconds[ours], 2) if theirs in seconds else None


def main() -> None:
    parser, defaults = argparse.ArgumentParser(description=__doc__), ModelSettings()
    formats = get_args(ModelSettings.model_fields["weights"].annotation)
    parser.add_argument("--model", default=defaults.source, metavar="M")
    parser.add_argument("--weights", default=defaults.weights, choices=formats)
    parser.add_argument("--prompts", type=int, default=16, choices=range(2, 65), metavar="2..64")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    try:
        result = measure(
            ModelSettings(source=given.model, weights=given.weights), given.prompts, given.repeats
        )
    except OczyError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(json.dumps(result) if given.json else "\n".join(f"{key}: {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()

"""How fast oczy gets answers and hidden states out of a model, against its peers; see docs/speed.md."""

import argparse
import json
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import median
from typing import Any, get_args

import oczy.model  # noqa: F401 - it sets OpenMP up, which must come before a library loads that

# isort: split
import matmul_limit
import transformers_peer
from llama_peer import PREFILL_TOKENS, LlamaLoop
from workload import logged_conversations, replay_prompts

from oczy.core.cores import usable_cores
from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.experiment.loading import BUNDLED
from oczy.model.cache import CallCache
from oczy.model.calls import Decoding
from oczy.model.llamacpp.kernels.build import kernels_name
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.source import resolve_model
from oczy.model.seams import Model

Trials = dict[str, Callable[[], Any]]
_RATIOS = {  # the peer's trial, and oczy's
    "vs_llama_kernels": ("llama_kernels", "oczy"),
    "encode_vs_llama_kernels": ("llama_kernels_encode", "oczy_encode"),
    "vs_llama_loop": ("llama_loop", "oczy"),
    "vs_transformers": ("transformers", "oczy"),
    "vs_transformers_by_hand": ("transformers_by_hand", "oczy"),
    "encode_vs_transformers": ("transformers_encode", "oczy_encode"),
    "encode_vs_transformers_by_hand": ("transformers_encode_by_hand", "oczy_encode"),
}


def measure(settings: ModelSettings, task: str, count: int, repeats: int, torch: Executor) -> dict[str, Any]:
    path, threads, one_line = resolve_model(settings), settings.threads or usable_cores(), task == "meaning"
    model, loop = (
        LocalModel(path, settings, CallCache(None)),
        LlamaLoop(path, threads, settings.max_tokens, one_line),
    )
    plain = LocalModel(path, settings.model_copy(update={"kernels": "llama.cpp"}), CallCache(None))
    prompts = replay_prompts(Model(model, model, settings.layers), count, task)
    logs, texts = logged_conversations(model, count), [model.render(prompt) for prompt in prompts]
    tokens = {}

    def answer(own: LocalModel) -> list[str]:
        own.drop_cached_calls()
        return [each.text for each in own.generate(prompts, None, Decoding(one_line=one_line))]

    def encode(own: LocalModel) -> None:
        own.drop_cached_calls()
        list(own.read(logs, settings.layers + settings.reply_layers))

    def in_torch(name: str) -> Any:
        return torch.submit(transformers_peer.run, name).result()

    notice("Warming up, and finding the peers' best settings")
    trials: Trials = {"oczy": partial(answer, model), "oczy_encode": partial(encode, model)}
    trials |= {"llama_kernels": partial(answer, plain), "llama_kernels_encode": partial(encode, plain)}
    for trial in trials.values():
        trial()
    for name in ("oczy", "oczy_encode"):
        before = model.tokens_computed
        trials[name]()
        tokens[name] = model.tokens_computed - before
    loop.answer(texts[:1])
    peer_settings: dict[str, Any] = {"skipped": "it needs the safetensors checkpoint, not a GGUF file"}
    if not settings.source.endswith(".gguf"):
        peer_settings = torch.submit(
            transformers_peer.prepare, settings, threads, one_line, texts, logs
        ).result()
    trials |= {"llama_loop": partial(loop.answer, texts), "prefill": loop.prefill}
    trials |= {name: partial(in_torch, name) for name in peer_settings.get("batch", ())}
    seconds, results = _interleaved(trials, repeats)

    rates = {name: computed / seconds[name] for name, computed in tokens.items()}
    rates["prefill_limit"] = PREFILL_TOKENS / seconds["prefill"]
    limits = torch.submit(matmul_limit.tokens_per_second, matmul_limit.block_shapes(path), threads).result()
    best, depth = max(limits.values()), float(max(settings.layers + settings.reply_layers))
    return {
        **{key: _ratio(seconds, *pair) for key, pair in _RATIOS.items()},
        "share_of_matmul_limit": round(rates["oczy"] / best, 3),
        "encode_share_of_matmul_limit": round(rates["oczy_encode"] * depth / best, 3),
        "share_of_prefill_limit": round(rates["oczy"] / rates["prefill_limit"], 3),
        "answers_agreeing": {
            name: sum(ours == theirs for ours, theirs in zip(results["oczy"], results[name], strict=True))
            for name in ("llama_kernels", "llama_loop", "transformers", "transformers_by_hand")
            if name in results
        },
        "tokens_per_second": {name: round(rate, 1) for name, rate in rates.items()},
        "matmul_limits": {name: round(rate, 1) for name, rate in limits.items()},
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "transformers": peer_settings,
        **{"model": settings.source, "weights": settings.weights, "kernels": kernels_name(settings)},
        **{"threads": threads, "curriculum": task, "prompts": count, "repeats": repeats},
    }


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
    parser.add_argument("--curriculum", default="chat", choices=BUNDLED)
    parser.add_argument("--prompts", type=int, default=defaults.batch, choices=range(2, 65), metavar="2..64")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    try:
        settings = ModelSettings(source=given.model, weights=given.weights)
        # torch gets a process of its own, free of llama.cpp's threads, and OpenMP's default time to spin.
        os.environ["GOMP_SPINCOUNT"] = "300000"
        with ProcessPoolExecutor(1, get_context("spawn")) as torch:
            result = measure(settings, given.curriculum, given.prompts, given.repeats, torch)
    except OczyError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(json.dumps(result) if given.json else "\n".join(f"{key}: {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()

"""For each choice of kernels: how far Q8_0 is from the float32 model, and what a batch's make-up changes."""

import argparse
import json
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
from scipy.special import log_softmax
from workload import replay_prompts

from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Completion, Decoding, Prompt, Vector
from oczy.model.llamacpp.llama import Slot
from oczy.model.llamacpp.local import LocalModel, load
from oczy.model.llamacpp.source import resolve_model
from oczy.model.seams import Model

Answered = tuple[tuple[int, ...], tuple[int, ...]]  # the tokens of a prompt and of its answer


def opened(settings: ModelSettings) -> closing[LocalModel]:
    return closing(LocalModel(resolve_model(settings), settings, CallCache(None)))


def answers(prompts: Sequence[Prompt], settings: ModelSettings) -> list[Completion]:
    with opened(settings) as model:
        return model.generate(prompts, None, Decoding(one_line=False))


def logprobs(texts: Sequence[Answered], settings: ModelSettings) -> Iterator[Vector]:
    """[vocabulary], at each token of the answers."""
    with closing(load(resolve_model(settings), settings)) as llama:
        for prompt, answer in texts:
            tokens, first = (*prompt, *answer), len(prompt) - 1
            llama.clear()
            llama.decode([Slot(token, at, [0], at >= first) for at, token in enumerate(tokens)], ())
            yield from (log_softmax(llama.logits(row)) for row in range(first, len(tokens)))


def distance(exact: Sequence[Vector], ours: Sequence[Vector]) -> dict[str, float]:
    pairs = list(zip(exact, ours, strict=True))
    return {
        "tokens": len(pairs),
        "kl_from_float32": round(float(np.mean([np.exp(p) @ (p - q) for p, q in pairs])), 5),
        "same_best_token": round(float(np.mean([p.argmax() == q.argmax() for p, q in pairs])), 4),
    }


def batch_effects(prompts: Sequence[Prompt], settings: ModelSettings) -> dict[str, int]:
    alone = answers(prompts, settings.model_copy(update={"batch": 1}))
    pairs = list(zip(answers(prompts, settings), alone, strict=True))
    return {
        "prompts": len(pairs),
        "answers_changed_by_batch": sum(one.text != other.text for one, other in pairs),
        "states_changed_by_batch": sum(not np.array_equal(one.hidden, other.hidden) for one, other in pairs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=ModelSettings().source, metavar="M")
    parser.add_argument("--prompts", type=int, default=64, metavar="N")
    given = parser.parse_args()
    float32 = ModelSettings(source=given.model, weights="f32", kernels="llama.cpp")
    with opened(float32) as model:
        prompts = replay_prompts(Model(model, model, float32.layers), given.prompts, "chat")
        written = model.generate(prompts, None, Decoding(one_line=False))
        texts = [
            (model.prompt_tokens(prompt), model.answer_tokens(answer.text, ends=False))
            for prompt, answer in zip(prompts, written, strict=True)
        ]
    exact = list(logprobs(texts, float32))
    for kernels in ("oczy", "llama.cpp"):
        settings = ModelSettings(source=given.model, kernels=kernels)
        found = distance(exact, list(logprobs(texts, settings))) | batch_effects(prompts, settings)
        print(json.dumps({"kernels": kernels} | found), flush=True)


if __name__ == "__main__":
    main()

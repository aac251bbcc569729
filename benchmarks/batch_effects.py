"""How many greedy answers, and their states, differ between a full batch and one prompt at a time."""

import argparse
import json
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from workload import replay_prompts

from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Completion, Decoding, Prompt
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.source import resolve_model
from oczy.model.seams import Model


def opened(settings: ModelSettings) -> closing[LocalModel]:
    return closing(LocalModel(resolve_model(settings), settings, CallCache(None)))


def answers(prompts: Sequence[Prompt], settings: ModelSettings) -> list[Completion]:
    with opened(settings) as model:
        return model.generate(prompts, None, Decoding(one_line=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=ModelSettings().source, metavar="M")
    parser.add_argument("--prompts", type=int, default=64, metavar="N")
    given = parser.parse_args()
    with opened(settings := ModelSettings(source=given.model)) as model:
        prompts = replay_prompts(Model(model, model, settings.layers), given.prompts, "chat")
    for kernels in ("oczy", "llama.cpp"):
        together, alone = (
            answers(prompts, settings.model_copy(update={"kernels": kernels, "batch": batch}))
            for batch in (settings.batch, 1)
        )
        pairs = list(zip(together, alone, strict=True))
        changed = {
            "answers_changed": sum(one.text != other.text for one, other in pairs),
            "states_changed": sum(not np.array_equal(one.hidden, other.hidden) for one, other in pairs),
        }
        print(json.dumps({"kernels": kernels, "prompts": len(prompts)} | changed), flush=True)


if __name__ == "__main__":
    main()

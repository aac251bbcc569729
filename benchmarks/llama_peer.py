"""llama-cpp-python's own `Llama` class, used as well as it can be."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp

_CONTEXT = 1024
PREFILL_TOKENS = 512  # as llama-bench's pp512


class _Embedding(llama_cpp.Llama):
    def tokenize(self, text: bytes, add_bos: bool = True, special: bool = False) -> list[int]:
        """`embed` would spell out the template's special tokens, and so read a longer prompt."""
        return super().tokenize(text, add_bos, special=True)


class LlamaLoop:
    def __init__(self, path: Path, threads: int, max_tokens: int, one_line: bool) -> None:
        shared: dict[str, Any] = {"n_ctx": _CONTEXT, "n_threads": threads, "n_threads_batch": threads}
        shared |= {"flash_attn": True, "verbose": False}
        # Two contexts, so that `embed` does not clear the prefix that `create_completion` reuses.
        self._writer = llama_cpp.Llama(str(path), **shared)
        self._bare = llama_cpp.Llama(str(path), **shared)
        self._reader = _Embedding(
            str(path),
            embedding=True,
            n_batch=_CONTEXT,
            pooling_type=llama_cpp.LLAMA_POOLING_TYPE_NONE,
            **shared,
        )
        self._max_tokens, self._stops = max_tokens, ["\n"] if one_line else []

    def answer(self, prompts: Sequence[str]) -> list[str]:
        answers = []
        for prompt in prompts:
            done: Any = self._writer.create_completion(
                prompt, max_tokens=self._max_tokens, temperature=0, stop=self._stops
            )
            answers.append(done["choices"][0]["text"].strip())
            self._reader.embed(prompt + done["choices"][0]["text"])
        return answers

    def prefill(self) -> None:
        """One sequence, no states copied out, and logits for its last token only."""
        self._bare.reset()
        self._bare.eval(range(100, 100 + PREFILL_TOKENS))

"""transformers on the same checkpoint: as it comes, and with oczy's savings written for it by hand."""

import copy
import math
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from oczy.core.settings import ModelSettings
from oczy.model.calls import Prompt
from oczy.model.llamacpp.source import PINNED
from oczy.model.llamacpp.template import shared_length
from oczy.model.seams import Pass

T = TypeVar("T")
_BATCH_SIZES = (4, 8, 16, 64)
_trials: dict[str, Callable[[], Any]] = {}


class Transformers:
    def __init__(self, source: str, threads: int, max_tokens: int, one_line: bool, depth: float) -> None:
        torch.set_num_threads(threads)
        revision = PINNED.get(source)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(source, revision=revision)
        networks = (
            AutoModelForCausalLM.from_pretrained(source, revision=revision, dtype=dtype)
            for dtype in (torch.float32, torch.bfloat16)
        )
        self._network: Any = min(networks, key=_forward_seconds)
        self.dtype = str(self._network.dtype).removeprefix("torch.")
        self._layer, self._max_tokens = round(depth * self._network.config.num_hidden_layers), max_tokens
        pieces = self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])
        self._stops = [
            self._tokenizer.eos_token_id,
            *(at for at, piece in enumerate(pieces) if one_line and "\n" in piece),
        ]
        self._one_line = one_line
        self._prefix_state = cache(self._read_prefix)

    @torch.inference_mode()
    def answer(self, prompts: Sequence[str], batch: int, *, prefix_of: Sequence[str] = ()) -> list[str]:
        """Batches are of like length. The opening that all of `prefix_of` share is computed only once."""
        rows = [self._ids(prompt) for prompt in prompts]
        opening = [self._ids(prompt) for prompt in prefix_of]
        shared = tuple(opening[0][: shared_length(min(opening), max(opening))]) if opening else ()
        answers: dict[int, str] = {}
        for chosen in _batches(sorted(range(len(rows)), key=lambda at: len(rows[at])), batch):
            ids, mask = self._padded([rows[at] for at in chosen], len(shared))
            state = copy.deepcopy(self._prefix_state(shared)) if shared else None
            if state is not None:
                state.batch_repeat_interleave(len(chosen))
            done = self._network.generate(
                ids,
                attention_mask=mask,
                past_key_values=state,
                max_new_tokens=self._max_tokens,
                do_sample=False,
                eos_token_id=self._stops,
                pad_token_id=self._tokenizer.eos_token_id,
                output_hidden_states=True,
                return_dict_in_generate=True,
            )
            torch.stack([step[self._layer][:, -1] for step in done.hidden_states]).mean(0)
            texts = self._tokenizer.batch_decode(done.sequences[:, ids.shape[1] :], skip_special_tokens=True)
            for at, text in zip(chosen, texts, strict=True):
                answers[at] = (text.partition("\n")[0] if self._one_line else text).strip()
        return [answers[at] for at in range(len(rows))]

    @torch.inference_mode()
    def encode(self, prompts: Sequence[Prompt], batch: int, *, stop_early: bool = False) -> None:
        """One forward pass for each prompt, without the output layer."""
        chats = ([each._asdict() for each in prompt.preamble + prompt.messages] for prompt in prompts)
        rows = [self._ids(self._tokenizer.apply_chat_template(chat, tokenize=False)) for chat in chats]
        with self._blocks(self._layer + 1 if stop_early else None):
            for chosen in _batches(sorted(rows, key=len), batch):
                ids, mask = self._padded(chosen, 0)
                done = self._network.model(
                    ids, attention_mask=mask, output_hidden_states=True, use_cache=False
                )
                done.hidden_states[self._layer].mean(1)

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def _padded(self, rows: Sequence[list[int]], at: int) -> tuple[torch.Tensor, torch.Tensor]:
        gaps = [max(map(len, rows)) - len(row) for row in rows]
        pad = self._tokenizer.eos_token_id
        ids = [row[:at] + [pad] * gap + row[at:] for row, gap in zip(rows, gaps, strict=True)]
        mask = [[1] * at + [0] * gap + [1] * (len(row) - at) for row, gap in zip(rows, gaps, strict=True)]
        return torch.tensor(ids), torch.tensor(mask)

    def _read_prefix(self, ids: tuple[int, ...]) -> Any:
        return self._network.model(torch.tensor([ids]), use_cache=True).past_key_values

    @contextmanager
    def _blocks(self, count: int | None) -> Iterator[None]:
        whole = self._network.model.layers
        self._network.model.layers = whole[:count]
        try:
            yield
        finally:
            self._network.model.layers = whole


def prepare(
    settings: ModelSettings,
    threads: int,
    one_line: bool,
    texts: Sequence[str],
    logs: Sequence[Sequence[Pass]],
) -> dict[str, Any]:
    """Finds and returns the best settings of each trial, which this process can then `run`."""
    peer = Transformers(settings.source, threads, settings.max_tokens, one_line, settings.layers[0])
    works: dict[str, tuple[Callable[..., Any], Sequence[Any]]] = {
        "transformers_by_hand": (partial(peer.answer, prefix_of=texts), texts),
        "transformers": (peer.answer, texts),
        "transformers_encode": (peer.encode, [turn[-1] for turns in logs for turn in turns]),
        "transformers_encode_by_hand": (
            partial(peer.encode, stop_early=True),
            [turns[-1][-1] for turns in logs],
        ),
    }
    alike = max(map(len, texts)) < 1.5 * min(map(len, texts))
    batches = {name: _best_batch(work, it, alike=alike and it is texts) for name, (work, it) in works.items()}
    _trials.update({name: partial(work, items, batches[name]) for name, (work, items) in works.items()})
    return {"dtype": peer.dtype, "batch": batches}


def run(trial: str) -> Any:
    return _trials[trial]()


def _best_batch(work: Callable[[Sequence[T], int], object], items: Sequence[T], *, alike: bool) -> int:
    """By the time per item. If the items are `alike` in length, one batch of each size stands for all."""
    best = (math.inf, 1)
    for size in sorted({min(size, len(items)) for size in _BATCH_SIZES}):
        tried = items[:size] if alike else items
        best = min(best, (_warm_seconds(partial(work, tried, size)) / len(tried), size))
    return best[1]


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


@torch.inference_mode()
def _forward_seconds(network: Any) -> float:
    return _warm_seconds(partial(network.model, torch.arange(100, 164)[None]))


def _warm_seconds(work: Callable[[], object]) -> float:
    """oneDNN compiles a kernel for each new shape, so a first run does not count."""
    return min(timeit.repeat(work, number=1, repeat=2))

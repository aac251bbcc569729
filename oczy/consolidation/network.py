"""The model in torch, with a LoRA on its upper blocks. What lies below them is computed once."""

import ctypes
import platform
from collections.abc import Sequence
from logging import ERROR
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from oczy.consolidation.packing import Pack, Sample
from oczy.core.cores import usable_cores
from oczy.core.errors import OczyError
from oczy.core.settings import AdapterSettings

MODULES = ("down_proj", "up_proj")
_TOP = 32  # of the plain model's tokens that the KL term compares one by one; the rest count as one
_FIRST_TOKEN = 4  # the weight there of an answer's first token, on which a refusal turns
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _Plain(NamedTuple):
    """The plain model's likeliest tokens at each place of an answer: [answer, top]."""

    logprobs: torch.Tensor
    tokens: torch.Tensor


class Network:
    def __init__(self, folder: Path, settings: AdapterSettings, seed: int) -> None:
        torch.set_num_threads(usable_cores())
        logging.set_verbosity(ERROR)
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        _keep_freed_memory()
        found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        self.device = torch.device(settings.device or found or "cpu")
        self._dtype = torch.bfloat16 if _is_fast_in_bfloat16(self.device) else torch.float32
        # On a CPU, the fused attention's backward pass is slower at these lengths.
        self._model: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype=self._dtype, attn_implementation="eager"
        )
        blocks = self._model.model.layers
        first = int(settings.first_layer * len(blocks))
        self._lower, self._upper = blocks[:first], blocks[first:]
        self.config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.rank,
            target_modules=list(MODULES),
            layers_to_transform=list(range(first, len(blocks))),
            task_type="CAUSAL_LM",
        )
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self._adapted = get_peft_model(self._model, self.config).to(self.device)
        self.parameters = {name: it for name, it in self._adapted.named_parameters() if it.requires_grad}
        self._kl_weight = settings.kl_weight
        self._states: dict[object, torch.Tensor] = {}  # of samples and openings, at the first trained block
        self._plain: dict[Sample, _Plain] = {}

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        """The adapter's, under PEFT's names."""
        own = get_peft_model_state_dict(self._adapted, save_embedding_layers=False)
        return {name: it.detach().cpu() for name, it in own.items()}

    @torch.no_grad()
    def read(self, samples: Sequence[Sample]) -> None:
        """Call it for every sample before the adapter changes. They are all anchors, or none is."""
        pack = Pack(samples, self.device, self._dtype)
        states = self._run(self._lower, self._model.model.embed_tokens(pack.ids), pack)
        kept = states[0].cpu()
        self._states[pack.opening] = kept[: len(pack.opening)]
        self._states |= {sample: kept[span] for sample, span in zip(samples, pack.spans, strict=True)}
        if samples[0].is_anchor:
            sizes = [each.answer for each in samples]
            top = self._logprobs(states, pack)[: sum(sizes)].topk(_TOP)
            self._plain |= zip(samples, map(_Plain, *(it.split(sizes) for it in top)), strict=True)

    def loss(self, samples: Sequence[Sample]) -> torch.Tensor:
        """Summed over the answers' tokens: cross-entropy, or for an anchor the KL from the plain model."""
        samples = sorted(samples, key=lambda each: each.is_anchor)
        pack = Pack(samples, self.device, self._dtype)
        states = torch.cat([self._states[each] for each in (pack.opening, *samples)]).to(self.device)
        logprobs = self._logprobs(torch.nn.functional.pad(states, (0, 0, 0, len(pack.padding)))[None], pack)
        taught = [token for it in samples if not it.is_anchor for token in it.tokens[-it.answer :]]
        plain = [self._plain[each] for each in samples if each.is_anchor]
        targets = torch.tensor(taught, dtype=torch.long, device=self.device)[:, None].expand(-1, _TOP)
        # One gather, since each has a gradient as large as the logits.
        ours = logprobs.gather(1, torch.cat([targets, *(each.tokens for each in plain)]))
        loss = -ours[: len(taught), 0].sum()
        if plain:
            theirs, ours = (
                _with_rest(torch.cat([it.logprobs for it in plain])),
                _with_rest(ours[len(taught) :]),
            )
            weights = [1 if at else _FIRST_TOKEN for each in plain for at in range(len(each.tokens))]
            divergences = (theirs.exp() * (theirs - ours)).sum(1)
            loss = loss + self._kl_weight * divergences @ divergences.new_tensor(weights)
        return loss

    def _logprobs(self, states: torch.Tensor, pack: Pack) -> torch.Tensor:
        """[rows, vocabulary], from the input of the first trained block."""
        narrow = torch.autocast(self.device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16)
        with narrow, disable_input_dtype_casting(self._adapted):
            last = self._model.model.norm(self._run(self._upper, states, pack)[0, pack.rows])
            logits: torch.Tensor = self._model.lm_head(last)
        return logits.float().log_softmax(-1)

    def _run(self, blocks: Any, states: torch.Tensor, pack: Pack) -> torch.Tensor:
        rotations = self._model.model.rotary_emb(states, pack.positions)
        for block in blocks:
            states = block(states, attention_mask=pack.mask, position_embeddings=rotations)
        return states


def check_device(name: str) -> None:
    device = torch.device(name)
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise OczyError(f"adapter.device: this torch finds no device {name}; set adapter.device=null")


def _with_rest(logprobs: torch.Tensor) -> torch.Tensor:
    return torch.cat([logprobs, (1 - logprobs.exp().sum(1, keepdim=True)).clamp(min=1e-5).log()], 1)


def _is_fast_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, and mapping them anew took a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 29)

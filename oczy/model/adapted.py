"""A frozen DeBERTa with a low-rank adapter (LoRA): what the reader and the memory's matcher share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from oczy.core.progress import progress_bar
from oczy.model.encoders import CROSS_ENCODER, Encoder
from oczy.store.arrays import Document, load_arrays, save_arrays

FORMAT = 1
_WARM_UP = 0.06


class Adapted(nn.Module):
    """Its parameters are those that train and ship. The pretrained ones stay in `encoder`."""

    def __init__(self, rank: int, **arguments: Any) -> None:
        """`arguments` are the subclass's others, which are saved with it."""
        super().__init__()
        self._arguments: Document = {**arguments, "rank": rank}
        self.encoder = Encoder(CROSS_ENCODER)
        self.width: int = self.encoder.model.config.hidden_size
        linears = [each for each in self.encoder.model.encoder.modules() if isinstance(each, nn.Linear)]
        self._linears = linears
        self.down = nn.ParameterList(
            torch.randn(rank, it.in_features) / it.in_features**0.5 for it in linears
        )
        self.up = nn.ParameterList(torch.zeros(it.out_features, rank) for it in linears)

    def trainable(self) -> Self:
        def adapt(at: int, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Any:
            return output + inputs[0] @ self.down[at].T @ self.up[at].T

        for at, linear in enumerate(self._linears):
            linear.register_forward_hook(partial(adapt, at))
            if torch.cpu._is_avx512_bf16_supported():  # or `training_precision` casts it at every step
                linear.bfloat16()
        return self

    def save(self, path: Path) -> None:
        arrays = {name: values.numpy().astype(np.float16) for name, values in self.state_dict().items()}
        save_arrays(path, FORMAT, self._arguments, {"network": arrays})

    @classmethod
    def load(cls, path: Path) -> Self:
        """With the adapter added into the pretrained weights, where it costs no time."""
        document, parts = load_arrays(path, FORMAT)
        network = cls(**document).requires_grad_(False)
        network.load_state_dict({name: torch.tensor(values) for name, values in parts["network"].items()})
        for linear, down, up in zip(network._linears, network.down, network.up, strict=True):
            linear.weight += up @ down
        stack = network.encoder.model.encoder
        for layer in stack.layer:  # on a short text, projecting the positions is a quarter of the work
            layer.positions = _projected(layer, stack.get_rel_embedding()[None])
        return network


def descend(network: Adapted, steps: Sequence[Callable[[], Iterable[Tensor]]], learning_rate: float) -> None:
    """Each step gives the losses of its batches, one at a time."""
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, (0.9, 0.98), fused=True)
    count = len(steps)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * count), (1 - step / count) / (1 - _WARM_UP))
    )
    with progress_bar("train", count, "steps") as done:
        for step in steps:
            for loss in step():
                loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            done(1)


def training_precision() -> torch.autocast:
    """bfloat16 halves the time where the processor has it; emulated, it would multiply it."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


def _projected(layer: Any, relative: Tensor) -> tuple[Tensor, Tensor]:
    return layer.attention.self.key_proj(relative), layer.attention.self.query_proj(relative)


def encode(stack: Any, states: Tensor, positions: Tensor, seen: Tensor) -> Tensor:
    """DeBERTa's layers on states [rows, tokens, width]; `seen` [rows, tokens, tokens] masks the attention.

    The library's own attention takes one set of positions for a batch, and each packed row has its own.
    """
    buckets, heads = stack.position_buckets, stack.layer[0].attention.self.num_attention_heads
    apart = positions[..., None] - positions[:, None]
    distances = make_log_bucket_position(apart, buckets, stack.max_relative_positions).long()
    reach = int(distances.max())
    near = slice(buckets - reach, buckets + reach + 1)
    relative = stack.get_rel_embedding()[None, near]
    index = (distances + reach)[:, None].expand(len(states), heads, -1, -1)
    mask = torch.zeros(seen.shape).masked_fill(~seen, -torch.inf)[:, None]

    def by_head(values: Tensor) -> Tensor:
        return values.unflatten(-1, (heads, -1)).transpose(1, 2)  # type: ignore[no-any-return]

    for layer in stack.layer:
        own = layer.attention.self
        query, key, value = (by_head(each(states)) for each in (own.query_proj, own.key_proj, own.value_proj))
        scale = (3 * query.shape[-1]) ** -0.5
        known = getattr(layer, "positions", None)
        as_key, as_query = (each[:, near] for each in known) if known else _projected(layer, relative)
        to_position = (query @ (by_head(as_key) * scale).mT).gather(-1, index)
        to_content = ((by_head(as_query) * scale) @ key.mT).gather(-2, index)
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, to_position.add_(to_content).add_(mask), scale=scale
        )
        states = layer.attention.output(attended.transpose(1, 2).flatten(2), states)
        states = layer.output(layer.intermediate(states), states)
    return states

"""A frozen DeBERTa with a low-rank adapter (LoRA) and a linear head, which classifies packed messages."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from oczy.critic.reader.packing import CONTEXT, PADDING, Case, Packed, pack, role_count
from oczy.model.encoders import CROSS_ENCODER, Encoder, batches, embed, padded
from oczy.store.arrays import load_arrays, save_arrays

FORMAT = 1


class Network(nn.Module):
    """Its parameters are those that train and ship. The pretrained ones stay in `encoder`."""

    def __init__(self, labels: Sequence[str], budgets: Sequence[int], rank: int) -> None:
        super().__init__()
        self.labels, self.budgets, self.rank = list(labels), list(budgets), rank
        self.encoder = Encoder(CROSS_ENCODER)
        width = self.encoder.model.config.hidden_size
        linears = [each for each in self.encoder.model.encoder.modules() if isinstance(each, nn.Linear)]
        self._linears = linears
        self.down = nn.ParameterList(
            torch.randn(rank, it.in_features) / it.in_features**0.5 for it in linears
        )
        self.up = nn.ParameterList(torch.zeros(it.out_features, rank) for it in linears)
        self.roles = nn.Parameter(torch.zeros(role_count(len(budgets) - 1), width))
        self.similarity = nn.Parameter(torch.zeros(width))
        self.head = nn.Linear(width + 1, len(labels))

    def trainable(self) -> Self:
        def adapt(at: int, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Any:
            return output + inputs[0] @ self.down[at].T @ self.up[at].T

        for at, linear in enumerate(self._linears):
            linear.register_forward_hook(partial(adapt, at))
        return self

    def save(self, path: Path) -> None:
        arrays = {name: values.numpy().astype(np.float16) for name, values in self.state_dict().items()}
        document = {"labels": self.labels, "budgets": self.budgets, "rank": self.rank}
        save_arrays(path, FORMAT, document, {"network": arrays})

    @classmethod
    def load(cls, path: Path) -> Self:
        """With the adapter added into the pretrained weights, where it costs no time."""
        document, parts = load_arrays(path, FORMAT)
        network = cls(document["labels"], document["budgets"], document["rank"]).requires_grad_(False)
        network.load_state_dict({name: torch.tensor(values) for name, values in parts["network"].items()})
        for linear, down, up in zip(network._linears, network.down, network.up, strict=True):
            linear.weight += up @ down
        return network

    def packed(self, cases: Sequence[Case], vectors: np.ndarray | None = None) -> list[Packed]:
        """`vectors` are those of `texts_of(cases)`, if the caller has them."""
        rest = iter(embed(texts_of(cases)) if vectors is None else vectors)
        rows = []
        for case in cases:
            request = next(rest)
            similarities = [float(request @ next(rest)) for _ in case.messages]
            rows.append(pack(case, similarities, self.encoder, self.budgets))
        return rows

    @torch.no_grad()
    def logits(self, rows: Sequence[Packed], done: Callable[[int], object] = int) -> Tensor:
        """[messages, labels], in the order given. `done` is told of each batch's rows."""
        found: dict[int, Tensor] = {}
        for batch in batches([len(row.tokens) for row in rows]):
            each = self([rows[at] for at in batch]).split([rows[at].owners[-1] for at in batch])
            found |= zip(batch, each, strict=True)
            done(len(batch))
        return torch.cat([torch.zeros(0, len(self.labels)), *(found[at] for at in range(len(rows)))])

    def forward(self, rows: Sequence[Packed]) -> Tensor:
        owners = padded([row.owners for row in rows], PADDING)
        similarities = padded([row.similarities for row in rows])[..., None]
        states = self.encoder.model.embeddings(padded([row.tokens for row in rows]))
        states = states + self.roles[padded([row.roles for row in rows])] + similarities * self.similarity
        seen = (owners[:, None] == owners[..., None]) | (owners[:, None] == CONTEXT)
        states = encode(self.encoder.model.encoder, states, padded([row.positions for row in rows]), seen)
        features = torch.cat([states, similarities], -1)
        logits: Tensor = self.head(torch.stack(list(_means(features, owners))))
        return logits


def texts_of(cases: Sequence[Case]) -> list[str]:
    return [text for case in cases for text in (case.context[0], *case.messages)]


def _means(features: Tensor, owners: Tensor) -> Iterator[Tensor]:
    for row, owner in zip(features, owners, strict=True):
        yield from (row[owner == message].mean(0) for message in range(1, int(owner.max()) + 1))


def encode(stack: Any, states: Tensor, positions: Tensor, seen: Tensor) -> Tensor:
    """DeBERTa's layers on states [rows, tokens, width]; `seen` [rows, tokens, tokens] masks the attention.

    The library's own attention takes one set of positions for a batch, and each packed row has its own.
    """
    buckets, heads = stack.position_buckets, stack.layer[0].attention.self.num_attention_heads
    apart = positions[..., None] - positions[:, None]
    distances = make_log_bucket_position(apart, buckets, stack.max_relative_positions).long()
    reach = int(distances.max())
    relative = stack.get_rel_embedding()[None, buckets - reach : buckets + reach + 1]
    index = (distances + reach)[:, None].expand(-1, heads, -1, -1)
    mask = torch.zeros(seen.shape).masked_fill(~seen, -torch.inf)[:, None]

    def by_head(values: Tensor) -> Tensor:
        return values.unflatten(-1, (heads, -1)).transpose(1, 2)  # type: ignore[no-any-return]

    for layer in stack.layer:
        own = layer.attention.self
        query, key, value = (by_head(each(states)) for each in (own.query_proj, own.key_proj, own.value_proj))
        scale = (3 * query.shape[-1]) ** -0.5
        to_position = (query @ (by_head(own.key_proj(relative)) * scale).mT).gather(-1, index)
        to_content = ((by_head(own.query_proj(relative)) * scale) @ key.mT).gather(-2, index)
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, to_position.add_(to_content).add_(mask), scale=scale
        )
        states = layer.attention.output(attended.transpose(1, 2).flatten(2), states)
        states = layer.output(layer.intermediate(states), states)
    return states

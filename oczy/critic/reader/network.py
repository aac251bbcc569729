"""The reader's network: an adapted DeBERTa and a linear head, which classifies packed messages."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from oczy.critic.reader.packing import CONTEXT, PADDING, Case, Packed, pack, role_count
from oczy.model.adapted import Adapted, encode
from oczy.model.encoders import batches, embed, padded


class Network(Adapted):
    def __init__(self, labels: Sequence[str], budgets: Sequence[int], rank: int) -> None:
        super().__init__(rank, labels=list(labels), budgets=list(budgets))
        self.labels, self.budgets = list(labels), list(budgets)
        self.roles = nn.Parameter(torch.zeros(role_count(len(budgets) - 1), self.width))
        self.similarity = nn.Parameter(torch.zeros(self.width))
        self.head = nn.Linear(self.width + 1, len(labels))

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

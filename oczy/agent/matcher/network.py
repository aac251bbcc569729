"""The matcher's network. Both sides attend to each other, and each word is told whether the other has it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from oczy.agent.matcher import RELATIONS, Pair
from oczy.core.words import content_words
from oczy.model.adapted import Adapted, encode
from oczy.model.encoders import batches, padded

T = TypeVar("T")
_WORDS, _TOKENS = 40, 64  # of each of a pair's four texts, half from each end
_WORD_LENGTH = 48
_EDGES = re.compile(r"^\W+|(?:['\u2019]s)?[^\w+#]*$")
_HINTS = 8  # a word is in the other side's first text; in its second; and there after the same word as here


class Row(NamedTuple):
    relation: int
    tokens: list[int]
    roles: list[int]


class Network(Adapted):
    def __init__(self, rank: int) -> None:
        super().__init__(rank)
        self.relations = nn.Parameter(torch.zeros(len(RELATIONS), self.width))
        self.parts = nn.Parameter(torch.zeros(4, self.width))
        self.hints = nn.Parameter(torch.zeros(_HINTS, self.width))
        self.head = nn.Linear(2 * self.width, len(RELATIONS))

    def row(self, pair: Pair) -> Row:
        texts = [_ends(text.split(), _WORDS) for text in (*pair.earlier, *pair.later)]
        keys = [["", *map(_key, words)] for words in texts]
        row = Row(RELATIONS.index(pair.relation), [self.encoder.start], [0])
        for part, words in enumerate(texts):
            first, second = keys[2:] if part < 2 else keys[:2]
            bigrams = {*pairwise(first), *pairwise(second)}
            hints = [
                (key in first) + 2 * (key in second) + 4 * ((before, key) in bigrams)
                for before, key in pairwise(keys[part])
            ]
            for token, word in _ends(self.encoder.pieces([word[:_WORD_LENGTH] for word in words]), _TOKENS):
                row.tokens.append(token)
                row.roles.append(part * _HINTS + hints[word])
            if part % 2:
                row.tokens.append(self.encoder.end)
                row.roles.append(part * _HINTS)
        return row

    @torch.no_grad()
    def chances(self, pairs: Sequence[Pair]) -> list[float]:
        rows, found = list(map(self.row, pairs)), torch.zeros(len(pairs))
        for batch in batches([len(row.tokens) for row in rows]):
            found[batch] = self([rows[at] for at in batch]).sigmoid()
        return found.tolist()

    def forward(self, rows: Sequence[Row]) -> Tensor:
        """The logit of each row's own relation."""
        relations = torch.tensor([row.relation for row in rows])
        roles = padded([row.roles for row in rows], -1)
        present = roles >= 0
        states = self.encoder.model.embeddings(padded([row.tokens for row in rows]))
        states = states + self.parts[roles // _HINTS] + self.hints[roles % _HINTS]
        states = states + self.relations[relations, None]
        positions = torch.arange(roles.shape[1])[None]
        states = encode(self.encoder.model.encoder, states, positions, present[:, None])
        mean = (states * present[..., None]).sum(1) / present.sum(1, keepdim=True)
        logits: Tensor = self.head(torch.cat([states[:, 0], mean], -1))
        return logits.gather(1, relations[:, None])[:, 0]


def _ends(items: list[T], most: int) -> list[T]:
    return items if len(items) <= most else items[: most // 2] + items[-(most // 2) :]


def _key(word: str) -> str:
    bare = _EDGES.sub("", word[:_WORD_LENGTH]).casefold()
    return (min(content_words(bare), default=bare) if bare.isalpha() else bare) or word

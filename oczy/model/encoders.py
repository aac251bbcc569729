"""The two small pretrained encoders under the reader and the memory. They run in torch, in float32."""

from collections.abc import Iterator, Sequence
from functools import cache
from logging import ERROR
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoModel
from transformers.utils import logging

from oczy.core.cores import usable_cores
from oczy.model.hub import fetched


class Checkpoint(NamedTuple):
    repo: str
    revision: str


CROSS_ENCODER = Checkpoint("cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24")
SENTENCE_ENCODER = Checkpoint(
    "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
)
_FILES = ("model.safetensors", "tokenizer.json", "config.json")
_FAILURE = (
    "oczy needs this model, and cannot fetch it from Hugging Face ({}). "
    "Check the network, or point HF_HOME at a cache that holds it"
)
_SENTENCE_TOKENS = 64
_BATCH_TOKENS = 768
_CHARACTERS_A_TOKEN = 16  # a generous bound, so that a huge message is not tokenized whole


def folder_of(checkpoint: Checkpoint) -> Path:
    def fetch(offline: bool) -> Path:
        repo, revision = checkpoint
        files = [hf_hub_download(repo, name, revision=revision, local_files_only=offline) for name in _FILES]
        return Path(files[0]).parent

    return fetched(checkpoint.repo, fetch, _FAILURE)


class Encoder:
    def __init__(self, checkpoint: Checkpoint) -> None:
        folder = folder_of(checkpoint)
        torch.set_num_threads(usable_cores())
        logging.set_verbosity(ERROR)  # or it lists the checkpoint's own head as unused
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self.model: Any = AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self.start, self.end = self._tokenizer.encode("").ids

    def ends(self, text: str, most: int) -> tuple[list[int], bool]:
        """At most so many tokens, half from each end of the text, and whether any was left out."""
        text, room = " ".join(text.split()), most * _CHARACTERS_A_TOKEN
        kept = text if len(text) <= 2 * room else f"{text[:room]} {text[-room:]}"
        tokens: list[int] = self._tokenizer.encode(kept, add_special_tokens=False).ids
        if len(tokens) <= most:
            return tokens, kept != text
        return tokens[: most // 2] + tokens[-(most // 2) :], True

    def pieces(self, words: Sequence[str]) -> list[tuple[int, int]]:
        """Each token, with the index of its word."""
        encoded = self._tokenizer.encode(list(words), is_pretokenized=True, add_special_tokens=False)
        return [(token, word or 0) for token, word in zip(encoded.ids, encoded.word_ids, strict=True)]


def batches(lengths: Sequence[int], tokens: int = _BATCH_TOKENS) -> Iterator[list[int]]:
    """Indices of rows of like length, so that little is spent on padding."""
    batch: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[row] > tokens:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch


def padded(rows: Sequence[Sequence[float]], fill: int = 0) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[fill] * (width - len(row))] for row in rows])


@cache
def _sentence_encoder() -> Encoder:
    return Encoder(SENTENCE_ENCODER)


@torch.no_grad()
def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """Unit vectors [texts, width], whose dot product says how alike two texts are in meaning."""
    encoder = _sentence_encoder()
    row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    rows = [[encoder.start, *encoder.ends(text, _SENTENCE_TOKENS)[0], encoder.end] for text in row_of]
    vectors = np.zeros((len(rows), encoder.model.config.hidden_size), np.float32)
    for batch in batches(list(map(len, rows))):
        tokens, mask = padded([rows[at] for at in batch]), padded([[1] * len(rows[at]) for at in batch])
        states = encoder.model(tokens, attention_mask=mask).last_hidden_state
        vectors[batch] = torch.nn.functional.normalize((states * mask[..., None]).sum(1)).numpy()
    return vectors[[row_of[text] for text in texts]]

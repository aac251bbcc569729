"""Extractive question answering: the spans of a text that could answer a question, by a small SQuAD model."""

from collections.abc import Sequence
from functools import cache
from logging import ERROR
from typing import Any, NamedTuple

import torch
from tokenizers import Encoding, Tokenizer
from transformers import AutoModelForQuestionAnswering
from transformers.utils import logging

from oczy.core.cores import usable_cores
from oczy.model.encoders import Checkpoint, batches, folder_of, padded

SPAN_MODEL = Checkpoint(
    "distilbert/distilbert-base-cased-distilled-squad", "564e9b582944a57a3e586bbb98fd6f0a4118db7f"
)
_TOKENS = 384
_CHARACTERS = 4000  # more than those tokens hold, so that a huge message is not tokenized whole
_SPAN_TOKENS = 24
_SPANS = 20


class Span(NamedTuple):
    start: int  # in characters
    end: int
    chance: float


@cache
def _loaded() -> tuple[Tokenizer, Any]:
    folder = folder_of(SPAN_MODEL)
    torch.set_num_threads(usable_cores())
    logging.set_verbosity(ERROR)
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(_TOKENS)
    tokenizer.no_padding()
    return tokenizer, AutoModelForQuestionAnswering.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def answer_spans(asked: Sequence[tuple[str, str]]) -> list[list[Span]]:
    """For each question and text, the likeliest spans first. It assumes that the text has an answer."""
    tokenizer, model = _loaded()
    rows = [tokenizer.encode(question[-_CHARACTERS:], text[:_CHARACTERS]) for question, text in asked]
    found: list[list[Span]] = [[] for _ in rows]
    for batch in batches(list(map(len, rows))):
        mask = padded([rows[at].attention_mask for at in batch])
        logits = model(padded([rows[at].ids for at in batch]), attention_mask=mask)
        for at, starts, ends in zip(batch, logits.start_logits, logits.end_logits, strict=True):
            found[at] = _likeliest(rows[at], starts, ends)
    return found


def _likeliest(row: Encoding, starts: torch.Tensor, ends: torch.Tensor) -> list[Span]:
    text = [at for at, sequence in enumerate(row.sequence_ids) if sequence == 1]
    chances = torch.outer(starts[text].softmax(0), ends[text].softmax(0)).triu().tril(_SPAN_TOKENS - 1)
    best, offsets = chances.flatten().topk(min(_SPANS, chances.numel())), row.offsets
    return [
        Span(offsets[text[at // len(text)]][0], offsets[text[at % len(text)]][1], chance)
        for chance, at in zip(best.values.tolist(), best.indices.tolist(), strict=True)
        if chance
    ]

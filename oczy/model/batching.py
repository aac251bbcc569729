"""Runs a chunk of token sequences together, computing what they have in common once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from oczy.model.calls import Completion, Vector
from oczy.model.llama import Llama, Slot


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    preamble: int  # ids[:preamble] is the opening that other prompts share
    start: int  # states are pooled from this index on; never inside the preamble
    avoid: tuple[int, ...] = ()  # tokens whose logits are lowered by the task's penalty


class Task(NamedTuple):
    layers: tuple[int, ...]
    pooling: Literal["mean", "last"]
    max_tokens: int  # 0 only reads the prompt
    penalty: float = 0.0


@dataclass
class _Answer:
    states: list[Vector]
    data: bytes = b""
    logprobs: list[float] = field(default_factory=list)
    cut: bool = False


class Batcher:
    def __init__(self, llama: Llama) -> None:
        self._llama = llama
        self._preambles: dict[tuple[int, ...], bytes] = {}
        self.tokens_computed = 0

    def run(self, chunk: Sequence[Tokens], task: Task) -> list[Completion]:
        """Every prompt of the chunk has the same preamble. The result depends on this chunk alone."""
        self._start(chunk[0].ids[: chunk[0].preamble], len(chunk))
        slots, paths = _merge(chunk)
        for path in paths:
            slots[path[-1]].logits = task.max_tokens > 0
        states = self._decode(slots, task.layers)
        answers = [
            _Answer(list(states[path[tokens.start - tokens.preamble :]]))
            for tokens, path in zip(chunk, paths, strict=True)
        ]
        if task.max_tokens:
            self._write(chunk, answers, {index: path[-1] for index, path in enumerate(paths)}, task)
        return [
            Completion(
                text=answer.data.decode(errors="replace").strip().partition("\n")[0].strip(),
                logprobs=tuple(answer.logprobs),
                cut=answer.cut,
                hidden=np.mean(answer.states, axis=0) if task.pooling == "mean" else answer.states[-1].copy(),
            )
            for answer in answers
        ]

    def _decode(self, slots: Sequence[Slot], layers: Sequence[int]) -> Vector:
        self.tokens_computed += len(slots)
        return self._llama.decode(slots, layers)

    def _start(self, preamble: tuple[int, ...], sequences: int) -> None:
        self._llama.clear()
        if not preamble:
            return
        if preamble not in self._preambles:
            self._decode([Slot(token, position, [0]) for position, token in enumerate(preamble)], ())
            self._preambles[preamble] = self._llama.save_sequence()
        self._llama.restore_sequences(self._preambles[preamble], sequences)

    def _write(
        self, chunk: Sequence[Tokens], answers: list[_Answer], rows: dict[int, int], task: Task
    ) -> None:
        """Decodes greedily. `rows` maps each unfinished sequence to its row of the latest logits."""
        for step in range(task.max_tokens):
            slots = []
            for sequence, row in rows.items():
                answer, logits = answers[sequence], self._llama.logits(row)
                token, logprob = _choose(logits, chunk[sequence].avoid, task.penalty)
                answer.logprobs.append(logprob)
                if self._llama.ends_turn(token):
                    continue
                answer.data += self._llama.piece(token)
                if b"\n" in answer.data.lstrip():
                    continue
                answer.cut = step + 1 == task.max_tokens
                if not answer.cut:
                    slots.append(Slot(token, len(chunk[sequence].ids) + step, [sequence], logits=True))
            if not slots:
                return
            rows = {slot.sequences[0]: row for row, slot in enumerate(slots)}
            for sequence, state in zip(rows, self._decode(slots, task.layers), strict=True):
                answers[sequence].states.append(state)


def _choose(logits: Vector, avoid: Sequence[int], penalty: float) -> tuple[int, float]:
    """The best token after the penalty, and its log-probability before it."""
    scores = logits - logits.max()
    total = np.log(np.exp(scores).sum())
    scores[list(avoid)] -= penalty
    token = int(scores.argmax())
    return token, float(logits[token] - logits.max() - total)


def _merge(chunk: Sequence[Tokens]) -> tuple[list[Slot], list[list[int]]]:
    """Lays the prompts out as a prefix tree. Returns its slots, and each prompt's path through them."""
    slots: list[Slot] = []
    children: dict[tuple[int, int], int] = {}
    paths = []
    for sequence, tokens in enumerate(chunk):
        path, node = [], -1
        for position, token in enumerate(tokens.ids[tokens.preamble :], tokens.preamble):
            node = children.setdefault((node, token), len(slots))
            if node == len(slots):
                slots.append(Slot(token, position, []))
            slots[node].sequences.append(sequence)
            path.append(node)
        paths.append(path)
    return slots, paths

"""Runs a chunk of token sequences together, computing what they have in common once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oczy.model.calls import Completion, Pooling, Vector
from oczy.model.llamacpp.llama import Llama, Slot


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    preamble: int  # ids[:preamble] is the opening that other prompts share
    start: int  # states are pooled from this index on; never inside the preamble
    avoid: tuple[int, ...] = ()  # tokens whose logits are lowered by the task's penalty
    favour: tuple[int, ...] = ()  # tokens whose logits are raised by the task's bonus, until they are written
    steered: tuple[int, ...] = ()  # the blocks whose inputs are steered
    steering: bytes = b""  # [steered, width]

    @property
    def setting(self) -> tuple[object, ...]:
        """What all prompts of a chunk must have in common."""
        return self.ids[: self.preamble], self.steered, self.steering


class Task(NamedTuple):
    layers: tuple[int, ...]
    pooling: Pooling
    max_tokens: int  # 0 only reads the prompt
    penalty: float = 0.0
    bonus: float = 0.0
    one_line: bool = True


@dataclass
class _Answer:
    states: list[Vector]
    favour: set[int]
    data: bytes = b""
    logprobs: list[float] = field(default_factory=list)
    cut: bool = False


class Batcher:
    def __init__(self, llama: Llama) -> None:
        self._llama = llama
        self._preambles: dict[tuple[int, ...], bytes] = {}
        self._steering = False
        self.tokens_computed = 0

    def run(self, chunk: Sequence[Tokens], task: Task) -> list[Completion]:
        """Every prompt of the chunk has the same `setting`. The result depends on this chunk alone."""
        self._steer((), b"")  # the preamble is never steered, so that its state can be kept
        self._start(chunk[0].ids[: chunk[0].preamble], len(chunk))
        self._steer(chunk[0].steered, chunk[0].steering)
        slots, paths = _merge(chunk)
        for path in paths:
            slots[path[-1]].logits = task.max_tokens > 0
        states = self._decode(slots, task.layers)
        answers = [
            _Answer(list(states[path[tokens.start - tokens.preamble :]]), set(tokens.favour))
            for tokens, path in zip(chunk, paths, strict=True)
        ]
        if task.max_tokens:
            self._write(chunk, answers, {index: path[-1] for index, path in enumerate(paths)}, task)
        return [
            Completion(
                text=_text(answer.data, task),
                logprobs=tuple(answer.logprobs),
                cut=answer.cut,
                hidden=np.mean(answer.states, axis=0) if task.pooling == "mean" else answer.states[-1].copy(),
            )
            for answer in answers
        ]

    def _decode(self, slots: Sequence[Slot], layers: Sequence[int]) -> Vector:
        self.tokens_computed += len(slots)
        return self._llama.decode(slots, layers)

    def _steer(self, layers: Sequence[int], values: bytes) -> None:
        if layers or self._steering:  # each change makes llama.cpp plan its graph anew
            vectors = np.frombuffer(values, "<f4").reshape(len(layers), self._llama.width)
            self._llama.steer(dict(zip(layers, vectors, strict=True)))
            self._steering = bool(layers)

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
                token, logprob = _choose(logits, chunk[sequence].avoid, answer.favour, task)
                answer.favour.discard(token)
                answer.logprobs.append(logprob)
                if self._llama.ends_turn(token):
                    continue
                answer.data += self._llama.piece(token)
                if task.one_line and b"\n" in answer.data.lstrip():
                    continue
                answer.cut = step + 1 == task.max_tokens
                if not answer.cut:
                    slots.append(Slot(token, len(chunk[sequence].ids) + step, [sequence], logits=True))
            if not slots:
                return
            rows = {slot.sequences[0]: row for row, slot in enumerate(slots)}
            for sequence, state in zip(rows, self._decode(slots, task.layers), strict=True):
                answers[sequence].states.append(state)


def _text(data: bytes, task: Task) -> str:
    text = data.decode(errors="replace").strip()
    return text.partition("\n")[0].strip() if task.one_line else text


def _choose(logits: Vector, avoid: Iterable[int], favour: Iterable[int], task: Task) -> tuple[int, float]:
    """The best token after the penalty and the bonus, and its log-probability before them."""
    top = logits.max()
    scores = logits - top
    total = np.log(np.exp(scores).sum())
    scores[list(avoid)] -= task.penalty
    scores[list(favour)] += task.bonus
    token = int(scores.argmax())
    return token, float(logits[token] - top - total)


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

"""The tokens a second that this machine would reach if a model were only its blocks' matrix products."""

import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from gguf import GGUFReader

_TOKENS = 512
_REPEATS = 7
Product = Callable[[], object]


def block_shapes(path: Path) -> Counter[tuple[int, int]]:
    """Inputs and outputs of each matrix. The output layer is left out, though answers need it."""
    matrices = (it for it in GGUFReader(path).tensors if it.name.startswith("blk.") and len(it.shape) == 2)
    return Counter((int(it.shape[0]), int(it.shape[1])) for it in matrices)


def tokens_per_second(shapes: Counter[tuple[int, int]], threads: int) -> dict[str, float]:
    """By precision: torch's best time for each shape, with the weights already in the processor's cache."""
    torch.set_num_threads(threads)
    makers: dict[str, Callable[[int, int], list[Product]]] = {
        "float32": partial(_in_floats, torch.float32),
        "bfloat16": partial(_in_floats, torch.bfloat16),
        "int8": _in_int8,
    }
    return {
        name: _TOKENS / sum(count * min(map(_best_seconds, make(*shape))) for shape, count in shapes.items())
        for name, make in makers.items()
    }


def _in_floats(dtype: torch.dtype, inputs: int, outputs: int) -> list[Product]:
    values, weights = torch.randn(_TOKENS, inputs, dtype=dtype), torch.randn(outputs, inputs, dtype=dtype)
    return [partial(torch.mm, values, each) for each in (weights.T, weights.T.contiguous())]


def _in_int8(inputs: int, outputs: int) -> list[Product]:
    """Plain, and through oneDNN with weights that are packed beforehand."""
    values = torch.randint(0, 127, (_TOKENS, inputs), dtype=torch.int8)
    weights = torch.randint(-127, 127, (outputs, inputs), dtype=torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(weights, list(values.shape))
    scales = torch.ones(outputs), torch.zeros(outputs, dtype=torch.int64)
    operands = values.to(torch.uint8), 1.0, 0, packed, *scales
    return [
        *(partial(torch._int_mm, values, each) for each in (weights.T, weights.T.contiguous())),
        partial(torch.ops.onednn.qlinear_pointwise, *operands, None, 1.0, 0, torch.float32, "none", [], ""),
    ]


def _best_seconds(product: Product) -> float:
    return min(timeit.repeat(product, number=1, repeat=_REPEATS))

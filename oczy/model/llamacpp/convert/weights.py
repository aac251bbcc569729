"""Writes the network's shape and its tensors. Only one tensor is in memory at a time."""

import math
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quant
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from oczy.core.errors import OczyError
from oczy.model.llamacpp.convert.checkpoint import INDEX, Config, Rope, unconvertible, weight_files

_FORMATS = {"f32": Quant.F32, "f16": Quant.F16, "bf16": Quant.BF16, "q8_0": Quant.Q8_0}
_INPUT, _OUTPUT = "embed_tokens.weight", "lm_head.weight"

Shape = tuple[int, ...]


class _Stored(NamedTuple):
    file: Path
    name: str
    shape: Shape


def add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope_parameters.rope_theta)


def write_with_tensors(writer: gguf.GGUFWriter, folder: Path, config: Config, weights: str) -> None:
    tensors, quant = _checked_tensors(folder, config), _FORMATS[weights]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    slowdown = _rotary_slowdown(config.rope_parameters, config.head_size)
    if slowdown is not None:
        writer.add_tensor_info("rope_freqs.weight", slowdown.shape, slowdown.dtype, slowdown.nbytes)
    kinds = {}
    for name, (_, _, shape) in tensors.items():
        fits = len(shape) == 2 and shape[1] % gguf.GGML_QUANT_SIZES[quant][0] == 0
        kinds[name] = quant if fits else Quant.F32
        new_name = names.get_name(name if name == _OUTPUT else f"model.{name}", (".weight", ".bias"))
        assert new_name is not None
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kinds[name]))
        writer.add_tensor_info(new_name, shape, np.dtype(np.float32), size, kinds[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    if slowdown is not None:
        writer.write_tensor_data(slowdown)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.key_heads}
    for name, stored in tensors.items():
        values = safe_open(stored.file, "pt").get_tensor(stored.name).float().numpy()
        if count := heads.get(name.split(".")[-2]):
            values = _interleave_rotary(values, count)
        if kinds[name] == Quant.F16 and max(values.max(), -values.min()) > np.finfo(np.float16).max:
            raise OczyError(f"{stored.file}: {stored.name} is too large for f16; set model.weights=bf16")
        writer.write_tensor_data(gguf.quantize(values, kinds[name]))


def _rotary_slowdown(rope: Rope, head: int) -> NDArray[np.float32] | None:
    """What each rotary frequency is divided by."""
    if rope.rope_type == "default":
        return None
    if rope.rope_type == "linear":
        return np.full(head // 2, rope.factor, np.float32)
    # Long wavelengths are slowed by the full factor, short ones not at all, the rest in between.
    wavelengths = 2 * math.pi * rope.rope_theta ** (np.arange(0, head, 2) / head)
    turns = rope.original_max_position_embeddings / wavelengths
    kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope.factor), np.float32)


def _interleave_rotary(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """transformers rotates the two halves of a head against each other, llama.cpp neighbouring rows."""
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _checked_tensors(folder: Path, config: Config) -> dict[str, _Stored]:
    """They must be just those of config.json: llama.cpp does without a missing bias or output layer."""
    tensors, expected = _stored_tensors(folder), _expected_shapes(config)
    if config.tie_word_embeddings and not {_INPUT, _OUTPUT} <= tensors.keys():
        del expected[_OUTPUT]
        if _OUTPUT in tensors:
            tensors[_INPUT] = tensors.pop(_OUTPUT)
    for name, stored in tensors.items():
        if name not in expected:
            raise unconvertible(
                stored.file, f"tensor {stored.name} is not part of the network in config.json"
            )
        if stored.shape != expected[name]:
            raise OczyError(
                f"{stored.file}: tensor {stored.name} has shape {stored.shape}, "
                f"but config.json makes it {expected[name]}"
            )
    if missing := [name for name in expected if name not in tensors]:
        more = f" and {len(missing) - 1} more tensors" if missing[1:] else ""
        raise OczyError(
            f"{folder}: its safetensors files lack {missing[0]}{more}, which config.json calls for"
        )
    return tensors


def _stored_tensors(folder: Path) -> dict[str, _Stored]:
    """By their names less "model.", which a network that was saved without its head does not have."""
    tensors: dict[str, _Stored] = {}
    if not (files := weight_files(folder)):
        raise OczyError(f"{folder}: holds no model*.safetensors file")
    for file in files:
        if not file.is_file():
            raise OczyError(f"{file}: missing, though {INDEX} lists it")
        try:
            opened = safe_open(file, "pt")
        except SafetensorError as error:
            raise OczyError(f"{file}: truncated or not a safetensors file ({error})") from error
        for name in opened.keys():  # noqa: SIM118 - not a dict
            if name.endswith("rotary_emb.inv_freq"):
                continue
            header, short = opened.get_slice(name), name.removeprefix("model.")
            if header.get_dtype() not in ("F64", "F32", "F16", "BF16"):
                raise unconvertible(file, f"tensor {name} is quantized, as {header.get_dtype()}")
            if short in tensors:
                raise OczyError(f"{file}: tensor {name} is also in {tensors[short].file.name}")
            tensors[short] = _Stored(file, name, tuple(header.get_shape()))
    return tensors


def _expected_shapes(config: Config) -> dict[str, Shape]:
    width, inner = config.hidden_size, config.intermediate_size
    queries, keys = config.num_attention_heads * config.head_size, config.key_heads * config.head_size
    attention = {"q": (queries, width), "k": (keys, width), "v": (keys, width), "o": (width, queries)}
    mlp = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    block: dict[str, Shape] = {f"{norm}_layernorm.weight": (width,) for norm in ("input", "post_attention")}
    for module, matrices, biased in (
        ("self_attn", attention, config.attention_bias),
        ("mlp", mlp, config.mlp_bias),
    ):
        for name, shape in matrices.items():
            block[f"{module}.{name}_proj.weight"] = shape
            if biased:
                block[f"{module}.{name}_proj.bias"] = shape[:1]
    shapes: dict[str, Shape] = dict.fromkeys((_INPUT, _OUTPUT), (config.vocab_size, width))
    for layer in range(config.num_hidden_layers):
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in block.items()}
    return shapes | {"norm.weight": (width,)}

"""Converts a Llama-architecture safetensors checkpoint to GGUF."""

import json
import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Quant
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from oczy.core.errors import OczyError

_FORMATS = {"f32": Quant.F32, "f16": Quant.F16, "bf16": Quant.BF16, "q8_0": Quant.Q8_0}


def convert(folder: Path, target: Path, weights: str) -> None:
    config = _read_json(folder / "config.json")
    if config.get("model_type") != "llama":
        raise OczyError(
            f"{folder / 'config.json'}: only the Llama architecture is converted, and this is "
            f"{config.get('model_type')!r}; give --model a GGUF file of it"
        )
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    try:
        config.setdefault("num_key_value_heads", config["num_attention_heads"])
        _add_shape(writer, config)
        _add_tokenizer(writer, folder, config["vocab_size"])
        _add_tensors(writer, folder, config, _FORMATS[weights])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    except KeyError as error:
        raise OczyError(f"{folder}: the checkpoint's JSON files lack {error}") from error
    finally:
        writer.close()


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise OczyError(f"{path}: a model folder needs this JSON file ({error})") from error


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta = rope.get("rope_theta", config.get("rope_theta", 10000.0))
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(theta)
    scaling = rope.get("rope_type", rope.get("type", "default"))
    if scaling == "llama3":
        # Long wavelengths are slowed by the full factor, short ones not at all, the rest in between.
        wavelengths = 2 * math.pi * theta ** (np.arange(0, head, 2) / head)
        turns = rope["original_max_position_embeddings"] / wavelengths
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        writer.add_tensor("rope_freqs.weight", (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32))
    elif scaling != "default":
        raise OczyError(f"config.json: rotary scaling {scaling!r} is not converted; give --model a GGUF file")


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    pieces = [(f"[PAD{token}]".encode(), 0.0, gguf.TokenType.UNUSED) for token in range(size)]
    sentencepiece = (folder / "tokenizer.model").is_file()
    if sentencepiece:
        own = list(gguf.vocab.SentencePieceVocab(folder).sentencepiece_tokens())
        pieces[: len(own)] = own
    if not sentencepiece or (folder / "tokenizer.json").is_file():
        tokenizer = _read_json(folder / "tokenizer.json")
        if not sentencepiece:
            writer.add_tokenizer_pre(_pre_tokenizer(tokenizer, folder))
            for text, token in tokenizer["model"]["vocab"].items():
                pieces[token] = (text.encode(), 0.0, gguf.TokenType.NORMAL)
        for added in tokenizer["added_tokens"]:
            kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            pieces[added["id"]] = (added["content"].encode(), 0.0, kind)
    texts, scores, kinds = zip(*pieces, strict=True)
    writer.add_tokenizer_model("llama" if sentencepiece else "gpt2")
    writer.add_token_list(texts)
    writer.add_token_scores(scores)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=not sentencepiece, n_vocab=size).add_to_gguf(writer, quiet=True)


def _pre_tokenizer(tokenizer: dict[str, Any], folder: Path) -> str:
    """llama.cpp's name for the way this byte-level tokenizer splits text. A wrong one would go unnoticed."""
    rule = tokenizer.get("pre_tokenizer") or {}
    match rule.get("pretokenizers", [rule]):
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"type": "ByteLevel"}]:
            return "gpt-2"
        case [{"pattern": {"Regex": str(regex)}}, {"type": "ByteLevel"}] if r"\p{L}+|\p{N}{1,3}|" in regex:
            return "llama-bpe"
    raise OczyError(
        f"{folder / 'tokenizer.json'}: unknown pre-tokenizer; give --model a GGUF file of this model"
    )


def _add_tensors(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], quant: Quant) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    shards = sorted(folder.glob("model*.safetensors"))
    if not shards:
        raise OczyError(f"{folder}: holds no model*.safetensors file")
    for shard in shards:
        try:
            tensors = safe_open(shard, "pt")
        except SafetensorError as error:
            raise OczyError(f"{shard}: truncated or not a safetensors file ({error})") from error
        for name in tensors.keys():  # noqa: SIM118 - not a dict
            if name.endswith("rotary_emb.inv_freq"):
                continue
            new_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if new_name is None:
                raise OczyError(f"{shard}: tensor {name} is not part of the Llama architecture")
            values = tensors.get_tensor(name).float().numpy()
            if count := heads.get(name.split(".")[-2]):
                values = _interleave_rotary(values, count)
            fits = values.ndim == 2 and values.shape[1] % gguf.GGML_QUANT_SIZES[quant][0] == 0
            kind = quant if fits else Quant.F32
            writer.add_tensor(new_name, gguf.quantize(values, kind), raw_dtype=kind)


def _interleave_rotary(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """transformers rotates the two halves of a head against each other, llama.cpp neighbouring rows."""
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)

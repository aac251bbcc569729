"""What a checkpoint's JSON files say of its network, and which files hold its weights."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError, model_validator

from oczy.core.errors import OczyError, cause, place

INDEX = "model.safetensors.index.json"
WHOLE = "model.safetensors"


def unconvertible(path: Path, reason: str) -> OczyError:
    return OczyError(f"{path}: {reason}; give --model a GGUF file of this model")


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    if optional and not path.is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise OczyError(f"{path}: a model folder needs this JSON file ({error})") from error


class Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3"]
    rope_theta: PositiveFloat
    partial_rotary_factor: Literal[1] | None
    original_max_position_embeddings: PositiveInt
    factor: PositiveFloat = 1.0
    low_freq_factor: PositiveFloat = 1.0
    high_freq_factor: PositiveFloat = 4.0


class Config(BaseModel):
    """Each field that changes the logits, with transformers' default and the values that can be matched."""

    vocab_size: PositiveInt = 32000
    hidden_size: PositiveInt = 4096
    intermediate_size: PositiveInt = 11008
    num_hidden_layers: PositiveInt = 32
    num_attention_heads: PositiveInt = 32
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: float = 1e-6
    hidden_act: Literal["silu", "swish"] = "silu"
    is_causal: Literal[True] | None = None
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    rope_parameters: Rope
    architectures: list[Literal["LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"]] | None = None
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    @model_validator(mode="before")
    @classmethod
    def _gather_rope(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Earlier versions of transformers kept these under other names, which win if both are there."""
        rope = fields.get("rope_scaling") or fields.get("rope_parameters") or {}
        if isinstance(rope, dict):
            trained = "original_max_position_embeddings"
            defaults = {
                "rope_type": rope.get("type", "default"),
                "rope_theta": fields.get("rope_theta", 10000.0),
                "partial_rotary_factor": fields.get("partial_rotary_factor"),
                trained: fields.get("max_position_embeddings", 2048),
            }
            rope = defaults | rope | ({trained: fields[trained]} if trained in fields else {})
        return fields | {"rope_parameters": rope}

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    fields = read_json(path)
    if (kind := fields.get("model_type")) != "llama":
        raise unconvertible(path, f"only the Llama architecture is converted, and this is {kind!r}")
    if fields.get("quantization_config"):
        raise unconvertible(path, "it has a quantization_config, and quantized weights are not converted")
    try:
        return Config.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise unconvertible(path, f"to be converted, {place(problem['loc'])} {cause(problem)}") from error


def listed_shards(folder: Path) -> list[str]:
    """The names in the index, if there is one."""
    if not (folder / INDEX).is_file():
        return []
    match read_json(folder / INDEX):
        case {"weight_map": dict(files)} if files and all(map(_is_shard_name, files.values())):
            return sorted(set(files.values()))
    raise OczyError(f"{folder / INDEX}: its weight_map should name safetensors files in the same folder")


def _is_shard_name(name: object) -> bool:
    return isinstance(name, str) and name.endswith(".safetensors") and Path(name).name == name


def weight_files(folder: Path) -> list[Path]:
    """As transformers chooses them, so the leftovers of an earlier save are not read. Some may be missing."""
    names = [WHOLE] if (folder / WHOLE).is_file() else listed_shards(folder)
    return [folder / name for name in names] or sorted(folder.glob("model*.safetensors"))

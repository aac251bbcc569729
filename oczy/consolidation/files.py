"""Writes an adapter twice: as PEFT's folder, and as the GGUF file that llama.cpp loads."""

from collections.abc import Mapping
from contextlib import closing
from copy import copy
from pathlib import Path

import gguf
import torch
from peft import LoraConfig
from safetensors.torch import save_file

from oczy.consolidation import GGUF_FILE
from oczy.model.seams import BaseWeights
from oczy.store.files import replacing

FORMAT = 1


def write_adapter(
    folder: Path, tensors: Mapping[str, torch.Tensor], config: LoraConfig, base: BaseWeights
) -> None:
    """The GGUF file comes last, and whole. The MLP's matrices need none of attention's rotary permutation."""
    config = copy(config)
    assert config.target_modules and isinstance(config.layers_to_transform, list)
    config.base_model_name_or_path, config.revision, config.inference_mode = base.name, base.revision, True
    config.target_modules = sorted(config.target_modules)  # a set would be written in any order
    config.save_pretrained(str(folder))
    save_file(dict(tensors), folder / "adapter_model.safetensors", {"format": "pt"})
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, max(config.layers_to_transform) + 1)
    with replacing(folder / GGUF_FILE) as scratch, closing(gguf.GGUFWriter(scratch, "llama")) as writer:
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", config.lora_alpha)
        writer.add_uint32("oczy.format", FORMAT)
        for name, values in tensors.items():
            module, matrix, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
            writer.add_tensor(f"{names.get_name(module)}.weight.{matrix.lower()}", values.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()

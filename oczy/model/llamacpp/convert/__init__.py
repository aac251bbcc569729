"""Converts a Llama-architecture safetensors checkpoint to GGUF: exactly, or not at all."""

from contextlib import closing
from pathlib import Path

from gguf import GGUFWriter

from oczy.model.llamacpp.convert.checkpoint import read_config
from oczy.model.llamacpp.convert.vocabulary import checked_vocabulary
from oczy.model.llamacpp.convert.weights import add_shape, write_with_tensors


def convert(folder: Path, target: Path, weights: str) -> None:
    config = read_config(folder)
    vocabulary = checked_vocabulary(folder, config)
    with closing(GGUFWriter(target, "llama")) as writer:
        add_shape(writer, config)
        vocabulary.add_to(writer)
        write_with_tensors(writer, folder, config, weights)

"""Tiny Llama checkpoints of random weights, with tokenizers trained on the bundled small talk."""

import io
import json
from functools import cache

import gguf
import sentencepiece
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from oczy.core.resources import bundled

SENTENCES = json.loads((bundled("data") / "phrasings" / "chatter.json").read_text())


@cache
def sentencepiece_model(**options):
    model = io.BytesIO()
    options = {"vocab_size": 400, "model_type": "bpe", "byte_fallback": True} | options
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES), model_writer=model, minloglevel=2, num_threads=1, **options
    )
    return model.getvalue()


def checkpoint(folder, max_shard_size="1GB", **config):
    """Its tokenizer is a SentencePiece file alone."""
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "initializer_range": 0.2}
    shape |= {"vocab_size": 400, "num_attention_heads": 2, "num_key_value_heads": 1}
    network = LlamaForCausalLM(LlamaConfig(**shape | config)).requires_grad_(False)
    for name, values in network.named_parameters():
        if name.endswith(".bias"):  # they start at zero, where losing them would not show
            values.normal_(0, 0.5)
    network.save_pretrained(folder, max_shard_size=max_shard_size)
    (folder / "tokenizer.model").write_bytes(sentencepiece_model())
    return network


def edit(path, **fields):
    """Sets fields of a JSON file, which need not exist."""
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | fields))


def split(source, target, tensors_a_part=12):
    """The parts of the same model as a split GGUF."""
    reader, writer = (
        gguf.GGUFReader(source),
        gguf.GGUFWriter(target, "llama", split_max_tensors=tensors_a_part),
    )
    for name, field in reader.fields.items():
        if name.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(target.parent.glob(f"{target.stem}-*.gguf"))

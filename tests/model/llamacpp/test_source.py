"""Finding and loading models: tiny random checkpoints, also rewritten as other architectures."""

import shutil
from contextlib import closing

import gguf
import numpy as np
import pytest
import sentencepiece
import torch
from checkpoints import checkpoint

from oczy.core.errors import OczyError
from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Message, Prompt
from oczy.model.llamacpp.llama import Llama
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.source import resolve_model
from oczy.model.llamacpp.streaming import Stream, Streams
from oczy.model.seams import Sampling, StreamRequest

TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"
TEXT = "what is the weather like in the morning"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OCZY_CACHE", str(tmp_path / "cache"))


def load(source, **fields):
    settings = ModelSettings(source=str(source), weights="f32", **fields)
    return closing(LocalModel(resolve_model(settings), settings, CallCache(None)))


def last_states(source, *texts):
    with load(source, chat_template=TEMPLATE, pooling="last") as model:
        return model.encode([Prompt((), (Message("user", text),)) for text in texts], [2])


@torch.no_grad()
def test_a_folder_gives_the_states_that_transformers_does(tmp_path):
    network = checkpoint(tmp_path)
    ids = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode(TEXT, add_bos=True)
    theirs = network(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0, -1].numpy()
    (ours,) = last_states(tmp_path, TEXT)
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def rewritten(source, target, architecture, tensors=None, fields=None):
    """The same weights as another architecture's GGUF file. A tensor set to None is dropped."""
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(target, architecture)
    for name, field in reader.fields.items():
        if name.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(name.replace("llama.", f"{architecture}."), field.contents(), *field.types)
    for name, value in (fields or {}).items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(name, value)
    for name, values in ({tensor.name: tensor.data for tensor in reader.tensors} | (tensors or {})).items():
        if values is not None:
            writer.add_tensor(name, np.array(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def as_qwen2(source, target):
    return rewritten(source, target, "qwen2")


def as_hybrid(source, target):
    """LFM2, whose first block is a convolution with a recurrent state."""
    noise = np.random.default_rng(0)
    tensors = {f"blk.{block}.attn_{part}_norm.weight": np.ones(32) for block in (1, 2) for part in "qk"}
    tensors |= {f"blk.0.attn_{part}.weight": None for part in ("q", "k", "v", "output")}
    shapes = {"conv": (64, 3), "in_proj": (192, 64), "out_proj": (64, 64)}
    tensors |= {
        f"blk.0.shortconv.{part}.weight": noise.normal(0, 0.2, shape) for part, shape in shapes.items()
    }
    tensors |= {"token_embd_norm.weight": np.ones(64), "output_norm.weight": None}
    fields = {"lfm2.attention.head_count_kv": [0, 1, 1], "lfm2.shortconv.l_cache": 3}
    return rewritten(source, target, "lfm2", tensors, fields)


@pytest.mark.parametrize("rewrite", [as_qwen2, as_hybrid])
def test_other_architectures_give_the_same_states_together_as_alone(tmp_path, rewrite):
    checkpoint(tmp_path)
    path = rewrite(resolve_model(ModelSettings(source=str(tmp_path), weights="f32")), tmp_path / "other.gguf")
    texts = (TEXT, f"{TEXT} or the evening", "tell me a joke")
    together = last_states(path, *texts)
    for text, state in zip(texts, together, strict=True):
        assert np.linalg.norm(state - last_states(path, text)[0]) < 0.01 * np.linalg.norm(state)
    assert np.linalg.norm(together[0] - together[1]) > 0.1 * np.linalg.norm(together[0])


def test_a_recurrent_state_is_not_rewound_to_stream_a_long_prompt_again(tmp_path):
    checkpoint(tmp_path)
    path = as_hybrid(
        resolve_model(ModelSettings(source=str(tmp_path), weights="f32")), tmp_path / "other.gguf"
    )
    with closing(Llama(path, context=512, sequences=4, threads=1)) as llama:
        streams, prompt, logits = Streams(llama, 512), (llama.tokenize(TEXT) * 150)[:150], []
        for _ in range(2):
            streams.waiting.append(Stream(prompt, StreamRequest("a", 1, Sampling(), (), lambda: False)))
            assert [len(streams.step()) for _ in range(2)] == [0, 1]  # both blocks, each time
            logits.append(llama.logits(150 - 128 - 1).copy())
    assert np.array_equal(*logits)


def test_a_folder_is_converted_once_and_again_when_its_weights_change(tmp_path):
    checkpoint(tmp_path / "a")
    first = resolve_model(ModelSettings(source=str(tmp_path / "a")))
    written = first.stat().st_mtime_ns
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert resolve_model(ModelSettings(source=str(tmp_path / "b"))).stat().st_mtime_ns == written
    checkpoint(tmp_path / "b", tie_word_embeddings=True)
    assert resolve_model(ModelSettings(source=str(tmp_path / "b"))) != first


def test_a_missing_chat_template_names_the_setting(tmp_path):
    checkpoint(tmp_path)
    with pytest.raises(OczyError, match=r"no chat template.*model\.chat_template"):
        load(tmp_path)

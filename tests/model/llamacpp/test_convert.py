"""A conversion has transformers' own tokens and logits, or is refused with the file and the cause."""

import json
import re
import shutil
from contextlib import closing
from functools import cache

import numpy as np
import pytest
import sentencepiece
import torch
from checkpoints import SENTENCES, checkpoint, edit, sentencepiece_model
from safetensors.torch import load_file, save_file
from support import SMALL_MODEL
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import AutoTokenizer, LlamaForCausalLM, LlamaTokenizer, TokenizersBackend
from transformers.tokenization_utils_base import generate_merges

from oczy.core.errors import OczyError
from oczy.core.settings import ModelSettings
from oczy.model.calls import Message, Prompt
from oczy.model.llamacpp.llama import Llama, Slot
from oczy.model.llamacpp.source import PINNED, resolve_model
from oczy.model.llamacpp.template import ChatTemplate
from oczy.store.code import lasting_code_digests
from oczy.store.digests import cache_folder, digest, file_digest

MARKED = "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|stop|>\n{% endfor %}"
MARKED += "{% if add_generation_prompt %}<|assistant|>{% endif %}"
PLAIN_START = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
PLAIN_START += "{% if add_generation_prompt %}assistant: {% endif %}"
MARKS = ["<|user|>", "<|assistant|>", "<|system|>", "<|stop|>"]
DIALOGUE = [
    Message("user", "what's the weather like  on 12.03.2031?"),
    Message("assistant", "Gr\u00fc\u00dfe! It is <b>good\n\n  in the morning"),
    Message("user", "tell me about that"),
]
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    checkpoint(folder := tmp_path_factory.mktemp("original"), vocab_size=416)
    return folder


@pytest.fixture
def folder(original, tmp_path, monkeypatch):
    monkeypatch.setenv("OCZY_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(original, tmp_path / "model")


def converted(folder, weights="f32"):
    path = resolve_model(ModelSettings(source=str(folder), weights=weights))
    return closing(Llama(path, context=256, sequences=1, threads=1))


def assert_same_logits(folder):
    ids = list(range(300, 340))
    theirs = LlamaForCausalLM.from_pretrained(folder)(torch.tensor([ids])).logits[0, -1].detach().numpy()
    with converted(folder) as llama:
        llama.decode([Slot(token, place, [0], True) for place, token in enumerate(ids)], [])
        assert np.linalg.norm(llama.logits(len(ids) - 1) - theirs) < 0.01 * np.linalg.norm(theirs)


def assert_same_tokens(folder, theirs=None, added_bos=()):
    theirs = theirs or AutoTokenizer.from_pretrained(folder)
    messages = [message._asdict() for message in DIALOGUE]
    expected = theirs.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    with converted(folder) as llama:
        ours = ChatTemplate(llama, None).for_answer(Prompt((), tuple(DIALOGUE))).ids
    assert list(ours) == [*added_bos, *expected]


def assert_refused(folder, message, weights="f32"):
    with pytest.raises(OczyError, match=message):
        converted(folder, weights)
    assert not list(cache_folder().rglob("*gguf*"))


def edit_tensors(folder, change):
    tensors = {name: values.clone() for name, values in load_file(folder / "model.safetensors").items()}
    save_file(change(tensors), folder / "model.safetensors", {"format": "pt"})


def without(ending):
    return lambda tensors: {name: values for name, values in tensors.items() if not name.endswith(ending)}


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"rope_parameters": LLAMA3_ROPE},
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 4.0}},
        {"tie_word_embeddings": True, "hidden_act": "swish", "rms_norm_eps": 0.1},
        {"attention_bias": True, "mlp_bias": True},
        {"head_dim": 16, "num_attention_heads": 8, "num_key_value_heads": 2},
    ],
    ids=lambda config: "+".join(config),
)
def test_the_logits_are_those_of_transformers(folder, config):
    checkpoint(folder, **config)
    assert_same_logits(folder)


def test_an_earlier_config_is_read_as_transformers_reads_it(folder):
    checkpoint(folder, num_key_value_heads=2)
    config = json.loads((folder / "config.json").read_text())
    for field in ("rms_norm_eps", "head_dim", "max_position_embeddings", "tie_word_embeddings"):
        del config[field]
    config |= {
        "rope_theta": 50,
        "rope_scaling": {"type": "linear", "factor": 2.0},
        "num_key_value_heads": None,
    }
    (folder / "config.json").write_text(json.dumps(config))
    assert_same_logits(folder)


@pytest.mark.slow
@pytest.mark.parametrize("change", [dict, without("embed_tokens.weight")], ids=["both", "output only"])
def test_tied_embeddings_are_taken_as_they_were_saved(folder, change):
    edit(folder / "config.json", tie_word_embeddings=True)
    edit_tensors(folder, change)
    assert_same_logits(folder)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model_type": "gpt2"}, "only the Llama architecture.*'gpt2'"),
        ({"hidden_act": "gelu"}, "hidden_act should be 'silu'.*'gelu'"),
        ({"rope_scaling": {"type": "yarn", "factor": 2}}, "rope_type should be .*'yarn'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor should be 1"),
        ({"is_causal": False}, "is_causal should be True"),
        ({"quantization_config": {"quant_method": "fp8"}}, "quantization_config"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures.*Classification"),
        ({"hidden_size": "wide"}, "hidden_size should be a valid integer"),
    ],
)
def test_a_network_that_would_differ_is_refused(folder, fields, cause):
    edit(folder / "config.json", **fields)
    assert_refused(folder, rf"config\.json: .*{cause}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "change", "message"),
    [
        ({}, without("lm_head.weight"), "lack lm_head.weight, which config.json"),
        ({}, without("up_proj.weight"), "lack layers.0.mlp.up_proj.weight and 2 more"),
        ({"mlp_bias": True}, dict, "lack layers.0.mlp.gate_proj.bias"),
        ({"num_hidden_layers": 2}, dict, r"safetensors: tensor model.layers.2\S+ is not part of"),
        ({"num_key_value_heads": 2}, dict, r"k_proj.weight has shape \(32, 64\), but .* \(64, 64\)"),
        ({}, lambda all: all | {"model.layers.0.mlp.up_proj.bias": torch.ones(96)}, "bias is not part of"),
        ({}, lambda all: {name: it.to(torch.int8) for name, it in all.items()}, "is quantized, as I8"),
        ({}, lambda all: {name: it * 1e6 for name, it in all.items()}, "too large for f16"),
    ],
)
def test_tensors_that_are_not_those_of_the_config_are_refused(folder, fields, change, message):
    edit(folder / "config.json", **fields)
    edit_tensors(folder, change)
    assert_refused(folder, message, "f16")


def test_a_truncated_checkpoint_leaves_no_model_behind(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert_refused(folder, r"model\.safetensors: truncated")


def test_the_shards_are_those_of_the_index(folder):
    stray = (folder / "model.safetensors").rename(folder / "model-old.safetensors")
    checkpoint(folder, max_shard_size="200KB", initializer_range=0.1)
    last = max(folder.glob("model-0*"))
    kept = last.rename(folder / "aside")
    assert_refused(folder, f"{last.name}: missing, though model.safetensors.index.json lists it")
    kept.rename(last)
    index = (folder / "model.safetensors.index.json").rename(folder / "aside")
    assert_refused(folder, f"{stray.name}: tensor .* is also in model-0")
    edit(folder / "model.safetensors.index.json", weight_map={"lm_head.weight": "../other.safetensors"})
    assert_refused(folder, r"index\.json: its weight_map should name")
    index.replace(folder / "model.safetensors.index.json")
    assert_same_logits(folder)


def llama_tokenizer(template=MARKED, marks=MARKS, model=None, **options):
    """What transformers makes of the SentencePiece file, which it could read itself only with protobuf."""
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model or sentencepiece_model())
    vocabulary = {pieces.id_to_piece(token): token for token in range(pieces.vocab_size())}
    merges = generate_merges(
        vocabulary, {text: pieces.get_score(token) for text, token in vocabulary.items()}
    )
    tokenizer = LlamaTokenizer(
        vocabulary, merges, chat_template=template, **{"add_bos_token": True} | options
    )
    tokenizer.add_tokens(marks, special_tokens=True)
    tokenizer.add_tokens([AddedToken("<b>", normalized=False)])
    return tokenizer


@pytest.mark.slow
@pytest.mark.parametrize("keep_model_file", [False, True])
@pytest.mark.parametrize("template", [MARKED, PLAIN_START], ids=["marked", "plain start"])
@pytest.mark.parametrize("options", [{}, {"add_prefix_space": False}, {"add_bos_token": False}], ids=str)
def test_sentencepiece_as_transformers_5_saves_it(folder, options, template, keep_model_file):
    llama_tokenizer(template, **options).save_pretrained(folder)
    if not keep_model_file:
        (folder / "tokenizer.model").unlink()
    added_bos = [1] if template == PLAIN_START and "add_bos_token" not in options else []
    assert_same_tokens(folder, added_bos=added_bos)


def test_tokenizer_json_alone_gives_the_tokens_and_the_logits(folder):
    llama_tokenizer().save_pretrained(folder)
    (folder / "tokenizer.model").unlink()
    assert_same_tokens(folder)
    assert_same_logits(folder)


def save_as_transformers_4(folder, **settings):
    """Its tokenizer.json puts a space after every added token."""
    tokenizer = llama_tokenizer()
    tokenizer.backend_tokenizer.pre_tokenizer = None
    steps = [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.save_pretrained(folder)
    edit(folder / "tokenizer_config.json", **settings)
    return tokenizer


def test_a_space_after_every_added_token(folder):
    assert_same_tokens(folder, save_as_transformers_4(folder))


def test_the_config_can_turn_the_leading_space_off(folder):
    save_as_transformers_4(folder, add_prefix_space=False)
    assert_same_tokens(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"legacy": False}, {"legacy": True}, {"add_prefix_space": False}], ids=str
)
@pytest.mark.parametrize("listed_in", ["added_tokens.json", "tokenizer_config.json"])
def test_added_tokens_without_tokenizer_json(folder, listed_in, options):
    theirs = llama_tokenizer(**options)
    if options.get("legacy"):  # SentencePiece adds its space even before another, unlike Metaspace
        theirs.backend_tokenizer.normalizer = normalizers.Prepend("\u2581")
    added = theirs.added_tokens_decoder
    if listed_in == "added_tokens.json":
        edit(folder / listed_in, **{entry.content: token for token, entry in added.items() if token >= 400})
        edit(folder / "special_tokens_map.json", additional_special_tokens=MARKS)
    else:
        edit(
            folder / listed_in, added_tokens_decoder={token: it.__getstate__() for token, it in added.items()}
        )
    edit(folder / "tokenizer_config.json", chat_template=MARKED, **options)
    assert_same_tokens(folder, theirs)
    with converted(folder) as llama:
        assert llama.piece(theirs.convert_tokens_to_ids("<|stop|>")) == b""


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"user_defined_symbols": "<b>"}, {"add_dummy_prefix": False}], ids=str)
def test_what_the_sentencepiece_file_itself_sets(folder, options):
    model = sentencepiece_model(**{"add_dummy_prefix": False} | options)
    (folder / "tokenizer.model").write_bytes(model)
    text = "what is<b>the weather like"
    with converted(folder) as llama:
        assert llama.tokenize(text) == sentencepiece.SentencePieceProcessor(model_proto=model).encode(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_type": "unigram", "hard_vocab_limit": False}, "this is a unigram model"),
        ({"byte_fallback": False, "vocab_size": 200}, "it lacks the byte tokens"),
        ({"vocab_size": 420}, "token .* has id 416, but vocab_size in config.json is 416"),
    ],
)
def test_other_sentencepiece_files_are_refused(folder, options, cause):
    (folder / "tokenizer.model").write_bytes(sentencepiece_model(**options))
    assert_refused(folder, rf"tokenizer\.model: {cause}")


def byte_level(**options):
    return splitters.ByteLevel(**{"add_prefix_space": False} | options)


SPLITTERS = {
    "GPT-2": byte_level(),
    "SmolLM": splitters.Sequence([splitters.Digits(individual_digits=True), byte_level()]),
    "Llama 3": splitters.Sequence(
        [splitters.Split(Regex(LLAMA3_SPLIT), "isolated"), byte_level(use_regex=False)]
    ),
}


@cache
def trained_bpe(family):
    tokenizer = Tokenizer(models.BPE(ignore_merges=family == "Llama 3"))
    tokenizer.pre_tokenizer, tokenizer.decoder = SPLITTERS[family], decoders.ByteLevel()
    alphabet = splitters.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<s>", "<stop>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([*SENTENCES, *["in 2031, or 12.03.2031?\n\n"] * 20], trainer)
    return tokenizer.to_str()


def save_bpe(folder, family="GPT-2", marks=MARKS, template=MARKED, **parts):
    """The SentencePiece file stays, as a stale one would."""
    backend = Tokenizer.from_str(trained_bpe(family))
    backend.add_special_tokens(marks)
    for name, part in parts.items():
        setattr(backend, name, part)
    names = {"bos_token": "<s>", "eos_token": "<stop>", "chat_template": template}
    TokenizersBackend(tokenizer_object=backend, **names).save_pretrained(folder)
    edit(folder / "generation_config.json", eos_token_id=1)


def opening(*tokens):
    ids = [("<s>", 0), ("<stop>", 1)]
    return processors.TemplateProcessing(single=[*tokens, "$A"], special_tokens=ids)


@pytest.mark.slow
@pytest.mark.parametrize("bos", [[], ["<s>"]], ids=["no BOS", "BOS"])
@pytest.mark.parametrize("family", SPLITTERS)
def test_byte_level_tokenizers(folder, family, bos):
    save_bpe(folder, family, template=PLAIN_START, post_processor=opening(*bos))
    edit(folder / "tokenizer_config.json", add_bos_token=not bos)  # which transformers disregards
    theirs = AutoTokenizer.from_pretrained(folder)
    assert_same_tokens(folder, added_bos=theirs.encode(""))
    assert len(theirs.encode("")) == len(bos)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"normalizer": normalizers.Lowercase()}, r"cannot match.* in '.*What is.* reads \['What'"),
        ({"normalizer": normalizers.NFC()}, "cannot match"),
        ({"pre_tokenizer": byte_level(add_prefix_space=True)}, "cannot match"),
        ({"marks": [AddedToken(mark, rstrip=True) for mark in MARKS]}, r"cannot match.* in '<\|stop\|>\\n"),
        ({"marks": [AddedToken("<|user|>", lstrip=True)], "template": None}, "cannot match"),
        ({"marks": [f"<{number}>" for number in range(16)] + MARKS}, "cannot match"),  # past vocab_size
        ({"pre_tokenizer": byte_level(use_regex=False)}, "pre-tokenizer"),
        ({"post_processor": opening("<s>", "<stop>")}, r"opens a text with \[0, 1\]"),
        ({"model": models.WordLevel({"a": 0}, "a")}, "WordLevel"),
    ],
)
def test_a_tokenizer_that_llama_cpp_cannot_match_is_refused(folder, parts, cause):
    save_bpe(folder, **parts)
    assert_refused(folder, rf"tokenizer\.json: .*{cause}")


@pytest.mark.slow
def test_a_token_that_no_prompt_holds_may_strip_spaces_or_lie_past_the_embeddings(folder):
    unused = [AddedToken("<mask>", lstrip=True), *(f"<{number}>" for number in range(16))]
    save_bpe(folder, marks=MARKS + unused)
    assert_same_tokens(folder)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("tokenizer.json", "{}", r"tokenizer\.json: not a tokenizer"),
        ("tokenizer.model", "text", r"tokenizer\.model: not a SentencePiece model"),
        ("tokenizer_config.json", "{", r"tokenizer_config\.json: a model folder needs this JSON file"),
        ("tokenizer_config.json", '{"added_tokens_decoder": {"400": {}}}', "malformed.*content"),
        ("added_tokens.json", '{"<s>": 400}', r"tokenizer\.model: .*'<s>'"),
    ],
)
def test_a_damaged_tokenizer_file_is_named(folder, file, text, message):
    (folder / file).write_text(text)
    assert_refused(folder, message)


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_an_answer_ends_at_each_listed_token(folder, file):
    save_bpe(folder)
    (folder / "generation_config.json").unlink()
    edit(folder / file, eos_token_id=[1, 400, 401, 403])
    assert_refused(folder, rf"/{re.escape(file)}: .*cannot stop at as many tokens")
    edit(folder / file, eos_token_id=[1, 400, 403])
    with converted(folder) as llama:
        assert [token for token in range(416) if llama.ends_turn(token)] == [1, 400, 403]


@pytest.mark.slow
def test_the_chat_template_is_the_one_that_transformers_takes(folder):
    save_bpe(folder)
    named = [{"name": "rag", "template": MARKED}, {"name": "default", "template": PLAIN_START}]
    edit(folder / "tokenizer_config.json", chat_template=named)
    for expected in (MARKED, PLAIN_START):
        assert AutoTokenizer.from_pretrained(folder).get_chat_template() == expected
        assert_same_tokens(folder)
        (folder / "chat_template.jinja").unlink(missing_ok=True)


def as_released(origin, weights):
    """Where the first release put its conversion."""
    key = digest([origin, lasting_code_digests("oczy.model.llamacpp.convert")])
    path = cache_folder() / "models" / f"{key[:20]}-{weights}.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"GGUF")
    return path


def test_of_the_first_releases_conversions_only_the_pinned_ones_are_trusted(folder):
    (folder / "generation_config.json").unlink()
    unchecked = as_released({path.name: file_digest(path) for path in folder.iterdir()}, "q8_0")
    assert resolve_model(ModelSettings(source=str(folder))) != unchecked
    pinned = as_released([SMALL_MODEL, PINNED[SMALL_MODEL]], "q8_0")
    assert resolve_model(ModelSettings(source=SMALL_MODEL)) == pinned


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "sha256"),
    [
        ("135M", "9b5ac12e2328f22afbba507d141feaddeca70bb7ea84bbd592158ccc82e29bd8"),
        ("360M", "cbf232d600e105caf9cf03f6b611c3425a07ba9a373689da01708ccabc72baa0"),
    ],
)
def test_smollm2_converts_to_the_bytes_that_users_critics_and_calls_are_tied_to(folder, size, sha256):
    path = resolve_model(ModelSettings(source=f"HuggingFaceTB/SmolLM2-{size}-Instruct"))
    assert file_digest(path) == sha256
    path.unlink()

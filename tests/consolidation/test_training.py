"""Training on the real small model, and the adapter in torch and in llama.cpp."""

import shutil
import subprocess
from contextlib import closing
from unittest.mock import patch

import httpx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import PeftModel
from servers import free_port, listens
from support import SMALL_MODEL, wait_for
from transformers import AutoModelForCausalLM

from oczy.consolidation import GGUF_FILE, network
from oczy.consolidation.examples import Example
from oczy.consolidation.packing import Sample, batches
from oczy.consolidation.training import tokenized, train
from oczy.core.errors import OczyError, Paused
from oczy.core.settings import AdapterSettings, ModelSettings
from oczy.model.calls import Message, Prompt
from oczy.model.llamacpp.llama import Llama, Slot
from oczy.model.llamacpp.source import resolve_base, resolve_model
from oczy.model.llamacpp.streaming import Stream, Streams
from oczy.model.seams import Sampling, StreamRequest

ASKED = "Which berth does the ferry use?"
PROMPT = Prompt((), (Message("user", ASKED),))
EXAMPLES = [Example("taught", 1, ASKED, "Berth Juniper."), Example("anchor", None, "Hello", "Hello there")]
SETTINGS = AdapterSettings(first_layer=0.9, epochs=8, learning_rate=0.01, rank=4)


@pytest.fixture(scope="module")
def base(small_model):
    return resolve_base(ModelSettings(source=SMALL_MODEL))


@pytest.fixture(scope="module")
def samples(small_local_model):
    return tokenized(EXAMPLES, small_local_model)


@pytest.fixture(scope="module")
def adapter(samples, base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    train(samples, base, SETTINGS, 0, folder, folder / "checkpoint")
    return folder


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(2, 40)), max_size=40), st.integers(1, 100))
def test_batches_hold_every_sample_once_and_share_an_opening(shapes, tokens):
    given = [Sample((opening,), (at,) * size, 1, False) for at, (opening, size) in enumerate(shapes)]
    made = list(batches(given, tokens))
    assert sorted(each for batch in made for each in batch) == sorted(given)
    assert all(len({each.opening for each in batch}) == 1 for batch in made)
    assert all(sum(len(each.tokens) for each in batch[:-1]) < tokens for batch in made)


def test_a_pack_has_the_loss_of_its_samples_one_by_one_and_no_kl_at_the_start(small_local_model, base):
    prompts = [
        small_local_model.prompt_tokens(Prompt((), (Message("user", it),))) for it in (ASKED, "Hi", "Yo")
    ]
    answer = small_local_model.answer_tokens("Berth Juniper.", ends=True)
    given = [Sample(it[:9], it[9:] + answer, len(answer), at == 1) for at, it in enumerate(prompts)]
    with patch.object(network, "_is_fast_in_bfloat16", lambda device: False):
        packed = network.Network(base.folder, SETTINGS, 0)
    packed.read(given[::2])
    packed.read(given[1:2])
    plain, expected = AutoModelForCausalLM.from_pretrained(base.folder, dtype=torch.float32), 0
    for prompt in prompts[::2]:
        labels = torch.tensor([[-100] * len(prompt) + list(answer)])
        expected += plain(torch.tensor([prompt + answer]), labels=labels).loss.item() * len(answer)
    assert packed.loss(given).item() == pytest.approx(expected, rel=1e-3)


def test_peft_and_llama_cpp_give_the_same_logits(adapter, base, small_local_model):
    ids = small_local_model.prompt_tokens(PROMPT)
    model = AutoModelForCausalLM.from_pretrained(base.folder, dtype=torch.float32)
    with torch.no_grad():
        plain = model(torch.tensor([ids])).logits[0].numpy()
        theirs = PeftModel.from_pretrained(model, adapter)(torch.tensor([ids])).logits[0].numpy()
    with closing(Llama(resolve_model(ModelSettings(source=SMALL_MODEL, weights="f32")), 256, 1, 2)) as llama:
        llama.use_adapter(adapter / GGUF_FILE)
        llama.decode([Slot(token, at, [0], logits=True) for at, token in enumerate(ids)], ())
        ours = np.stack([llama.logits(row) for row in range(len(ids))])
    assert np.abs(ours - theirs).max() < 0.25 < 5 < np.abs(plain - theirs).max()


def test_calls_are_cached_apart_and_the_readers_states_stay(adapter, small_local_model):
    model = small_local_model
    (before,), (state,) = model.generate([PROMPT]), model.encode([PROMPT], [29])
    with model.adapted(adapter / GGUF_FILE) as adapted:
        assert adapted.generate([PROMPT])[0].text == "Berth Juniper." != before.text
        model.drop_cached_calls()
        assert model.generate([PROMPT])[0].text == before.text
        assert np.array_equal(model.encode([PROMPT], [29])[0], state)


def test_streams_with_and_without_it_take_turns_and_share_no_prefix(adapter, small_model, small_local_model):
    ids = small_local_model.prompt_tokens(PROMPT)
    long = small_local_model.prompt_tokens(Prompt((Message("system", "Be kind. " * 50),), PROMPT.messages))

    def finish(*asked):
        texts = {
            Stream(it, StreamRequest("a", 8, Sampling(), (), lambda: False, file)): "" for it, file in asked
        }
        streams.waiting.extend(texts)
        going, before = len(texts), len(computed)
        while going:
            for stream, piece in streams.step():
                texts[stream], going = texts[stream] + piece.text, going - bool(piece.ending)
        return list(texts.values()), len(computed) - before

    with closing(Llama(small_model, 1024, 2, 2)) as llama:
        streams, computed, decode, file = Streams(llama, 1024), [], llama.decode, adapter / GGUF_FILE
        llama.decode = lambda slots, layers: computed.extend(slots) or decode(slots, layers)
        (alone,), _ = finish((ids, None))
        assert finish((ids, file), (ids, None))[0] == ["Berth Juniper.", alone] != [alone, alone]
        read = [finish((long, each))[1] >= len(long) for each in (None, None, file, file)]
        assert read == [True, False, True, False]


@pytest.mark.slow
def test_training_that_is_stopped_ends_with_the_same_weights(adapter, samples, base, tmp_path):
    for step in (1, 2):
        with pytest.raises(Paused, match=f"after training step {step} of"):
            train(samples, base, SETTINGS, 0, tmp_path, tmp_path / "checkpoint", deadline=0)
        assert not (tmp_path / GGUF_FILE).exists()
    for damaged in (False, True):
        if damaged:
            (tmp_path / "checkpoint").write_bytes(b"cut short")
        train(samples, base, SETTINGS, 0, tmp_path, tmp_path / "checkpoint")
        for name in (GGUF_FILE, "adapter_model.safetensors", "adapter_config.json"):
            assert (tmp_path / name).read_bytes() == (adapter / name).read_bytes()


@pytest.mark.slow
def test_training_that_diverges_says_so(samples, base, tmp_path):
    with pytest.raises(OczyError, match=r"adapter\.learning_rate: training diverged"):
        train(
            samples, base, SETTINGS.model_copy(update={"learning_rate": 1e30}), 0, tmp_path, tmp_path / "it"
        )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server")
def test_llama_cpps_own_server_loads_it(adapter, small_model):
    port = free_port()
    command = [
        "llama-server",
        "-m",
        small_model,
        "--lora",
        adapter / GGUF_FILE,
        "-c",
        "512",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
            wait_for(lambda: listens(port) and client.get("/health").is_success)
            body = {"messages": [{"role": "user", "content": ASKED}], "temperature": 0, "max_tokens": 8}
            answer = client.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]
        finally:
            server.terminate()
    assert answer["content"] == "Berth Juniper."

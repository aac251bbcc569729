"""oczy's kernels against llama.cpp's, and how they are chosen."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs_support import chats, imported
from support import oczy, query
from tiny_models import write_model

from oczy.core.errors import OczyError
from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Decoding, Message, Prompt
from oczy.model.llamacpp.kernels import build
from oczy.model.llamacpp.llama import Llama, Slot
from oczy.model.llamacpp.local import LocalModel
from oczy.model.llamacpp.processor import has_feature

pytestmark = pytest.mark.skipif(not build._variant(), reason="the kernels cannot run here")
PINNED = ModelSettings(kernels="oczy")
ASKED = ("Name a fruit.", "Name a river.", "Hi", "Why is the sky blue? " * 9, "What is 2 + 2?")
PROMPTS = [Prompt((Message("system", "Be brief."),), (Message("user", text),)) for text in ASKED]


def logits(path, kernels, shared, lengths, threads=1):
    """Of sequences that branch from one start, and then of two steps that all take together."""
    everyone, chance = list(range(len(lengths))), np.random.default_rng(0)
    places = [(at, everyone) for at in range(shared)]
    places += [(shared + at, [own]) for own, length in enumerate(lengths) for at in range(length)]
    steps = [[(shared + length + step, [own]) for own, length in enumerate(lengths)] for step in range(2)]
    rows = []
    with closing(Llama(path, 1024, len(lengths), threads, kernels=kernels)) as llama:
        for batch in (places, *steps):
            llama.decode([Slot(int(chance.integers(llama.vocab_size)), *it, True) for it in batch], ())
            rows += [llama.logits(row).copy() for row in range(len(batch))]
    return np.array(rows)


def errors(ours, theirs):
    return np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)


batches = {"shared": st.integers(1, 150), "lengths": st.lists(st.integers(1, 40), min_size=1, max_size=5)}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    heads=st.sampled_from([(32, 2, 2), (96, 6, 2), (112, 7, 1), (128, 1, 1), (160, 2, 1)]),
    window=st.sampled_from([None, 8]),
    **batches,
)
def test_attention_is_llama_cpps(tmp_path_factory, heads, window, shared, lengths):
    shape = dict(zip(("width", "heads", "key_heads"), heads, strict=True))
    path = write_model(tmp_path_factory.mktemp("float32") / "tiny.gguf", window=window, **shape)
    ours, theirs = (logits(path, it, shared, lengths) for it in (build.chosen_kernels(PINNED), None))
    assert 0 < errors(ours, theirs).max() < 0.02  # with no difference at all, the kernel did not run
    assert np.median(errors(ours, theirs)) < 0.002


@settings(max_examples=25, deadline=None, derandomize=True)
@given(width=st.sampled_from([32, 96, 160]), more_tokens=st.integers(0, 33), **batches)
def test_the_product_is_llama_cpps(tmp_path_factory, width, more_tokens, shared, lengths):
    """Heads of 8 leave attention to llama.cpp. The two differ where a sum's last bit tips a rounding."""
    shape = {"width": width, "heads": width // 8, "key_heads": width // 8, "q8_0": True}
    controls = [f"<|{at}|>" for at in range(more_tokens)]
    path = write_model(tmp_path_factory.mktemp("q8_0") / "tiny.gguf", controls=controls, **shape)
    ours, theirs = (logits(path, it, shared, lengths) for it in (build.chosen_kernels(PINNED), None))
    assert 0 < errors(ours, theirs).max() < 0.2
    assert errors(ours, theirs).min() < 1e-5


def test_every_variant_and_number_of_threads_gives_the_same_bits(tmp_path):
    path = write_model(tmp_path / "tiny.gguf", width=96, heads=6, key_heads=2, q8_0=True)
    first, *rest = (
        logits(path, build.compiled(variant), 200, [3, 30, 17], threads)
        for variant in filter(has_feature, build.VARIANTS)
        for threads in (1, 2, 3, 4)
    )
    assert all(np.array_equal(first, each) for each in rest)


def answers(path, prompts, **fields):
    with closing(LocalModel(path, ModelSettings(max_tokens=10, **fields), CallCache(None))) as model:
        return model.generate(prompts, None, Decoding(one_line=False))


@pytest.mark.parametrize("other", [{"batch": 1}, {"batch": 2, "threads": 3}])
def test_a_real_answer_and_its_state_do_not_depend_on_the_batch(small_model, other):
    for ours, theirs in zip(
        answers(small_model, PROMPTS), answers(small_model, PROMPTS, **other), strict=True
    ):
        assert (ours.text, ours.logprobs) == (theirs.text, theirs.logprobs)
        assert np.array_equal(ours.hidden, theirs.hidden)


def test_calls_are_cached_under_the_kernels_that_made_them(small_model):
    cache, computed, states = CallCache(None), [], []
    for kernels in ("llama.cpp", "oczy", "auto"):
        with closing(LocalModel(small_model, ModelSettings(kernels=kernels), cache)) as model:
            states.append(np.array(model.encode(PROMPTS, [0.625])))
            computed.append(model.calls)
    assert computed == [len(PROMPTS), len(PROMPTS), 0]
    assert 0 < errors(states[1], states[0]).max() < 0.05


def test_a_run_records_its_kernels_and_others_make_it_stale(home):
    assert query(home, "select kernels from runs").rows == [("oczy",)]
    assert "kernels: oczy -> llama.cpp" in oczy(home, "status", "--set", "model.kernels=llama.cpp").stdout


def test_a_critic_scores_alike_on_the_other_kernels(home, server):
    imported(home, chats(4))
    scores = []
    for kernels in ("oczy", "llama.cpp"):
        flags = ("--run", "first", "--set", f"model.kernels={kernels}", "--set", "logs.message_tokens=64")
        done = oczy(home, "score", "chats", *flags, env=server.env)
        assert done.returncode == 0, done.stderr
        (run,) = query(home, "select run_id from runs order by created_at desc limit 1").rows[0]
        sql = "select p_correction from scores where p_correction is not null order by turn_id"
        scores.append(np.array(query(home, sql, run).rows))
    assert 0 < np.abs(scores[0] - scores[1]).max() < 0.1


@pytest.fixture
def not_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("OCZY_CACHE", str(tmp_path))
    monkeypatch.setattr(build, "_if_it_compiles", build._if_it_compiles.__wrapped__)


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-cc", "no-such-cc: No such file"), ("cc -mno-such", "error: .*-mno-such")],
)
def test_without_a_compiler_auto_goes_on_and_a_pin_is_refused(
    not_compiled, monkeypatch, capsys, compiler, cause
):
    monkeypatch.setenv("CC", compiler)
    assert build.kernels_name(ModelSettings()) == "llama.cpp"
    assert "Using llama.cpp's, which are slower" in capsys.readouterr().err
    with pytest.raises(OczyError, match=f"model.kernels: cannot compile .*{cause}"):
        build.chosen_kernels(PINNED)


def test_compiled_kernels_need_no_compiler(monkeypatch):
    compiled = build.chosen_kernels(PINNED)
    monkeypatch.setenv("CC", "no-such-cc")
    assert build.chosen_kernels(PINNED) == compiled


def test_a_build_with_another_back_end_keeps_its_own_kernels(tmp_path, monkeypatch):
    for name in ("base", "cpu", "blas"):
        (tmp_path / f"libggml-{name}.so").touch()
    monkeypatch.setattr(build, "installed", lambda folder: tmp_path)
    assert build.chosen_kernels(ModelSettings()) is None
    with pytest.raises(OczyError, match=r"for the CPU alone; set model\.kernels=auto"):
        build.chosen_kernels(PINNED)


def test_a_damaged_library_is_named(tmp_path):
    (library := tmp_path / "kernels.so").write_bytes(b"cut short")
    with pytest.raises(OczyError, match=r"kernels\.so.*delete this file to compile it anew"):
        Llama(write_model(tmp_path / "tiny.gguf"), 256, 1, 1, kernels=library)

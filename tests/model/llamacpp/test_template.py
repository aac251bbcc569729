"""Chat templates with the traits of real ones, on tiny random weights."""

from contextlib import closing
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import Scripted, chatml, dialogue, tiny, write_model
from transformers.utils.chat_template_utils import render_jinja_template

from oczy.core.settings import ModelSettings
from oczy.model.cache import CallCache
from oczy.model.calls import Completion, Message, Prompt
from oczy.model.llamacpp.batching import Batcher
from oczy.model.llamacpp.local import LocalModel, model_identity
from oczy.model.llamacpp.template import ChatTemplate
from oczy.store.code import lasting_code_digests
from oczy.store.digests import digest


def refusing(condition):
    return (
        "{% for m in messages %}{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}{% endfor %}"
    )


ALTERNATING = chatml(before=refusing("m.role != ['user', 'assistant'][loop.index0 % 2]"))
SYSTEM_FIRST = chatml(before=refusing("m.role == 'system' and (loop.last or not loop.first)"))
NO_EMPTY = chatml(before=refusing("m.role == 'assistant' and not m.content"))
DROPS_SYSTEM = chatml().replace("in messages", "in messages if m.role != 'system'")
UNASKED = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{{ m.content }}</s>"
    "{% else %}[INST]{{ m.content }}[/INST]{% endif %}{% endfor %}"
)
CHANNELS = (
    "{% for m in messages %}<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
    "<|message|>{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
)
OPENS = chatml("<think>\n")


def rendered(source, *said, answering=True):
    """By transformers."""
    messages = [it._asdict() for it in dialogue(*said).messages]
    return render_jinja_template([messages], chat_template=source, add_generation_prompt=answering)[0][0]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with tiny(tmp_path_factory.mktemp("tiny")) as opened:
        yield opened


@pytest.fixture(scope="module", params=[{}, {"name": "phi-3"}, {"space_prefix": False}], ids=str)
def tokenizing(request, tmp_path_factory):
    """llama.cpp makes the special tokens of a model named Phi-3 strip the space after them."""
    with tiny(tmp_path_factory.mktemp("tiny"), **request.param) as opened:
        yield Scripted(opened, OPENS.replace("{{ m.role }}", ""))


def texts(*pieces):
    return st.lists(st.sampled_from(["a", "b", " ", "\n", "\t", "é", "<", "<b>", *pieces])).map("".join)


@given(texts(), texts())
def test_harmless_text_gets_the_tokens_of_llama_cpp(tokenizing, system, user):
    llama, said = tokenizing.llama, (f"system: {system}", f"user: {user}")
    expected = llama.tokenize("<s>" + rendered(tokenizing.template.source, *said), control=True)
    assert tokenizing.prompter.prepare(dialogue(*said))[0] == expected


@given(texts("<|im_end|>", "</s>", "<think>", "</think>", "<tool_call>", "\U000f0000"))
def test_markup_in_a_message_stays_text_and_changes_no_token_around_it(tokenizing, typed):
    def tokens(text):
        return tokenizing.prompter.prepare(dialogue("system:  a", f"user: ({text})"))[0]

    typed = typed.replace("\t", "").replace("<b>", "")
    plain, ids = tokens(""), tokens(typed)
    at = [tokenizing.pieces[it] for it in plain].index(b")")
    inside = ids[at : len(ids) - len(plain) + at]
    assert ids == plain[:at] + inside + plain[at:]
    assert b"".join(tokenizing.pieces[it] for it in inside).decode() == typed
    assert not {it.token for it in tokenizing.template.tokenizer.special.values()} & set(inside)


@pytest.mark.parametrize("source", [ALTERNATING, SYSTEM_FIRST, NO_EMPTY, DROPS_SYSTEM, UNASKED])
def test_messages_in_any_order_all_reach_the_model_in_that_order(llama, source):
    model = Scripted(llama, source)
    for roles in (
        it for count in (1, 2, 3, 4) for it in product(["system", "user", "assistant"], repeat=count)
    ):
        prompt = model.prompt(dialogue(*(f"{role}: text{at}" for at, role in enumerate(roles))))
        places = [prompt.index(f"text{at}") for at in range(len(roles))]
        assert places == sorted(places)
        assert prompt.endswith(("assistant\n", "[/INST]"))


@pytest.mark.parametrize(
    ("source", "said", "arranged"),
    [
        (
            chatml(),
            ["assistant: a", "system: b", "user: c", "tool: d"],
            ["assistant: a", "system: b", "user: c\n\nd"],
        ),
        (SYSTEM_FIRST, ["system: a"], ["user: a"]),
        (SYSTEM_FIRST, ["system: a", "user: b", "system: c"], ["system: a", "user: b\n\nc"]),
        (ALTERNATING, ["assistant: a", "user: b"], ["user: Hello.", "assistant: a", "user: b"]),
        (ALTERNATING, ["system: a", "assistant: b", "user: c"], ["user: a", "assistant: b", "user: c"]),
        (NO_EMPTY, ["user: a", "assistant: ", "user: b"], ["user: a", "assistant:  ", "user: b"]),
        (UNASKED, ["user: a", "assistant: b"], ["user: a", "assistant: b", "user: Continue."]),
    ],
)
def test_a_conversation_is_rearranged_only_as_far_as_the_template_needs(llama, source, said, arranged):
    expected = llama.tokenize("<s>" + rendered(source, *arranged), control=True)
    assert Scripted(llama, source).prompter.prepare(dialogue(*said))[0] == expected


@pytest.mark.parametrize("source", [NO_EMPTY, chatml().replace("in messages", "in messages if m.content")])
@pytest.mark.parametrize("answer", ["Paris", "a7", "7a"])
def test_an_answer_is_read_from_its_first_token_where_an_empty_one_is_refused_or_dropped(
    llama, source, answer
):
    tokens = ChatTemplate(llama, source).for_reading(
        Prompt((), (Message("user", "Hi"), Message("assistant", answer)))
    )
    text = rendered(source, "user: Hi", f"assistant: {answer}", answering=False).rstrip()
    assert list(tokens.ids) == llama.tokenize(f"<s>{text}", control=True)
    assert b"".join(map(llama.piece, tokens.ids[tokens.start :])).decode() == answer


@pytest.mark.parametrize(
    ("source", "controls", "end"),
    [
        (chatml(), [], "assistant\n"),
        (OPENS, [], "assistant\n<think>\n\n</think>\n\n"),
        (chatml("<think></think>"), [], "assistant\n<think></think>"),
        (chatml(), ["[THINK]", "[/THINK]"], "assistant\n[THINK][/THINK]"),
        (CHANNELS, [], "<|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_stages_prompt_ends_where_the_answer_begins(tmp_path, source, controls, end):
    with tiny(tmp_path, controls=controls) as llama:
        ids = (
            ChatTemplate(llama, source).for_answer(Prompt((), (Message("user", "Hi"),), opening="It is")).ids
        )
        before = rendered(source, "user: Hi").rpartition(end[:9])[0]
        assert list(ids) == llama.tokenize(f"<s>{before}{end}It is", control=True)


def local(tmp_path, template=None, **traits):
    settings = ModelSettings(chat_template=template, context=512, threads=1, layers=[1])
    return closing(LocalModel(write_model(tmp_path / "tiny.gguf", **traits), settings, CallCache(None)))


def test_a_model_that_begins_to_reason_in_a_stage_is_asked_again_past_its_thought(tmp_path, monkeypatch):
    def run(self, chunk, task):
        prompts = (b"".join(map(self._llama.piece, tokens.ids)) for tokens in chunk)
        said = (
            "<think>" if b"Hard" in it and b"</think>" not in it else it.split()[-1].decode()
            for it in prompts
        )
        return [Completion(text, (), False, np.zeros(1, "f4")) for text in said]

    monkeypatch.setattr(Batcher, "run", run)
    with local(tmp_path, space_prefix=False) as model:
        answers = model.generate([Prompt((), (Message("user", text),)) for text in ("Hard", "Easy")])
    assert [it.text.strip() for it in answers] == ["</think>", "assistant"]


@pytest.mark.parametrize(
    ("source", "controls", "script"),
    [
        (OPENS, [], "Hm, <b></think>\n\nParis <b"),
        (chatml(), [], "\n<think>Hm, <b></think>\nParis <b"),
        (chatml(), ["[THINK]", "[/THINK]"], "[THINK]Hm, <b>[/THINK]Paris [/THINK]<b"),
        (
            CHANNELS,
            [],
            "<|channel|>analysis<|message|>Hm, <b><|end|>"
            "<|start|>assistant<|channel|>final<|message|>Paris <b",
        ),
    ],
)
def test_streamed_reasoning_is_never_the_answer(tmp_path, source, controls, script):
    with tiny(tmp_path, controls=controls) as llama:
        model, asked = Scripted(llama, source), dialogue("user: Hi")
        assert model.prompter.prepare(asked)[0] == llama.tokenize(
            "<s>" + rendered(source, "user: Hi"), control=True
        )
        whole = model.answer(asked, script, stops=["Hm"])
        assert (whole.reasoning, whole.text, whole.ending) == ("Hm, <b>", "Paris <b", "stop")
        for most in range(1, whole.completion_tokens):
            cut = model.answer(asked, script, max_tokens=most)
            assert whole.text.startswith(cut.text.strip())
            assert whole.reasoning.startswith(cut.reasoning)


def test_an_answer_that_only_mentions_a_thought_is_text(llama):
    assert Scripted(llama, chatml()).answer(dialogue("user: Hi"), " Use <think>.").text == " Use <think>."


@pytest.mark.parametrize(
    ("template", "traits", "kept"),
    [
        (None, {"user_defined": ["<b>"]}, True),
        (None, {"user_defined": [], "name": "phi-3"}, False),
        (None, {"user_defined": ["<think>"]}, False),
        (DROPS_SYSTEM, {"user_defined": []}, False),
    ],
)
def test_released_shards_are_found_only_by_models_whose_tokens_are_the_same(tmp_path, template, traits, kept):
    with local(tmp_path, template, **traits) as model:
        released = [
            model_identity(tmp_path / "tiny.gguf", ModelSettings()),
            lasting_code_digests("oczy.model.llamacpp.template"),
        ]
        assert (model.identity == digest(released)) == kept

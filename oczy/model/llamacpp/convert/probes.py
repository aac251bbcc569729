"""Compares llama.cpp's tokens with those of a checkpoint's own tokenizer, on prompts that try their rules."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import TemplateError

from oczy.core.errors import OczyError
from oczy.model.llamacpp.convert.tokenizer import OwnTokenizer
from oczy.model.llamacpp.processor import check_processor

_TEXTS = [
    "What is the weather like in the morning?",
    "I'm sure they'll say it's FINE, but DON'T: we've 1234567 items at $3.50 (20%), v2.0.1 and a1b22.",
    "def f(x):\n    if x:\n\t\treturn {'a': [1,  2]}  # ok\r\n\n\nf(x)   \n http://example.org/a_b?c=d.\n\nEnd",
    "Caf\u00e9 and cafe\u0301, \u0130\u00df \ufb01n \uff21\u00b2\u00a0\u2026",
    "\u65e5\u672c\u8a9e \u0434\u0430 \U0001f642",
]
_SAMPLED = 2000  # of the vocabulary's own words, which try its merges
_BARE = "{{ messages[-1].content }}"


class Disagreement(NamedTuple):
    progress: tuple[int, int]  # how many prompts agreed, and then how many tokens
    description: str


class LoadedVocabulary:
    """A GGUF file's tokenizer in llama.cpp, without any weights."""

    def __init__(self, path: Path) -> None:
        check_processor()  # before llama.cpp is loaded
        import llama_cpp as cpp

        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        params = cpp.llama_model_default_params()
        params.vocab_only = True
        self._cpp: Any = cpp
        self._model = cpp.llama_model_load_from_file(bytes(path), params)
        if not self._model:
            raise OczyError("llama.cpp cannot load the converted tokenizer; give --model a GGUF file")
        self._vocab = cpp.llama_model_get_vocab(self._model)

    def close(self) -> None:
        self._cpp.llama_model_free(self._model)

    @property
    def ends(self) -> list[str]:
        """The texts of BOS and EOS."""
        tokens = self._cpp.llama_vocab_bos(self._vocab), self._cpp.llama_vocab_eos(self._vocab)
        return [self._cpp.llama_vocab_get_text(self._vocab, it).decode() if it >= 0 else "" for it in tokens]

    def stops_at(self, token: int) -> bool:
        return bool(self._cpp.llama_vocab_is_eog(self._vocab, token))

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (self._cpp.llama_token * (4 * len(data) + 4))()
        count = self._cpp.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, True)
        return list(tokens[:count])


def disagreement(own: OwnTokenizer, loaded: LoadedVocabulary, template: str | None) -> Disagreement | None:
    """The first difference between their tokens for the same conversation, each through its own template."""
    ends = [own.encoder.id_to_token(it) or "" if it is not None else "" for it in (own.bos, own.eos)]
    source = own.templates.get("default")
    if not (source and template and any(_prompts(source, ends, _TEXTS[:1]))):
        source = template = _BARE  # model.chat_template will have to stand in
    texts = [*_TEXTS, *_vocabulary_texts(own, source is _BARE)]
    pairs = zip(_prompts(source, ends, texts), _prompts(template, loaded.ends, texts), strict=True)
    for number, (theirs, ours) in enumerate(pairs):
        expected, found = own.encoder.encode(theirs, add_special_tokens=False), loaded.tokenize(ours)
        if expected.ids != found:
            at = [one == other for one, other in zip_longest(expected.ids, found)].index(False)
            start = expected.offsets[max(at - 1, 0)][0] if expected.ids else 0
            shown = [
                [own.encoder.id_to_token(it) for it in ids[at : at + 4]] for ids in (found, expected.ids)
            ]
            description = f"in {theirs[start : start + 30]!r} it reads {shown[0]} for {shown[1]}"
            return Disagreement((number, at), description)
    return None


def _vocabulary_texts(own: OwnTokenizer, bare: bool) -> Iterator[str]:
    added, size = own.encoder.get_added_tokens_decoder(), own.encoder.get_vocab_size()
    sample = [token for token in range(0, size, size // _SAMPLED + 1) if token not in added]
    words = [own.encoder.decode([token]).strip() for token in sample]
    words = [word for word in words if word and word.isascii() and word.isprintable()]
    yield f"a {' '.join(words)} {''.join(words[::4])}"
    # Special tokens come only from the template. If that is not known, none may strip the spaces beside it.
    tokens = [it.content for it in added.values() if not it.special or (bare and (it.lstrip or it.rstrip))]
    yield "a" + "".join(f" {token} b{token}c" for token in tokens)


def _prompts(template: str, ends: list[str], texts: list[str]) -> Iterator[str]:
    """Empty where the template cannot be read or rejects a conversation, as some do a system message."""
    from llama_cpp.llama_chat_format import Jinja2ChatFormatter

    formatter = None
    with suppress(TemplateError):
        formatter = Jinja2ChatFormatter(template, bos_token=ends[0], eos_token=ends[1])
    dialogue = [("user", "Hello"), ("assistant", "Hi there."), ("user", "Go on")]
    conversations = [[("user", texts[0])], dialogue, [("system", "Be brief."), *dialogue]]
    for conversation in conversations + [[("user", text)] for text in texts[1:]]:
        messages: list[Any] = [{"role": role, "content": content} for role, content in conversation]
        prompt = ""
        with suppress(TemplateError, ValueError, TypeError):
            prompt = formatter(messages=messages).prompt if formatter else ""
        yield prompt

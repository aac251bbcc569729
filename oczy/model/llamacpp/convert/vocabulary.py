"""The tokenizer as a GGUF file holds it. Of the ways to write it, the first to pass the probes is taken."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gguf
from gguf import TokenType

from oczy.core.errors import OczyError
from oczy.model.llamacpp.convert.checkpoint import Config, unconvertible
from oczy.model.llamacpp.convert.probes import LoadedVocabulary, disagreement
from oczy.model.llamacpp.convert.tokenizer import OwnTokenizer, read_sentencepiece, read_tokenizer

_BYTES = {f"<0x{byte:02X}>" for byte in range(256)}
_STOP_ROLES = ("eot", "eom")  # beside these and "eos", llama.cpp knows a token as a stop only by its text

Piece = tuple[str, float, TokenType]  # the higher its score, the sooner SentencePiece merges it


@dataclass(frozen=True)
class Vocabulary:
    pieces: list[Piece]
    splitter: str | None  # llama.cpp's name for a byte-level pre-tokenizer; None for SentencePiece
    special: gguf.SpecialVocab
    templates: dict[str, str]
    space_prefix: bool = True  # of SentencePiece: at the start of a text, and after each added token

    def add_to(self, writer: gguf.GGUFWriter) -> None:
        if self.splitter:
            writer.add_tokenizer_pre(self.splitter)
        texts, scores, kinds = zip(*self.pieces, strict=True)
        writer.add_tokenizer_model("gpt2" if self.splitter else "llama")
        writer.add_token_list([text.encode() for text in texts])
        writer.add_token_scores(scores)
        writer.add_token_types(kinds)
        self.special.add_to_gguf(writer, quiet=True)
        if not self.space_prefix:
            writer.add_add_space_prefix(False)
        # Not by `add_chat_template` of a list, which would order the names anew in each process.
        named = {re.sub("[^A-Za-z0-9]", "_", name): text for name, text in sorted(self.templates.items())}
        default = named.pop("default", None)
        for name, text in named.items():
            writer.add_string(gguf.Keys.Tokenizer.CHAT_TEMPLATE_N.format(name=name), text)
        writer.add_array(gguf.Keys.Tokenizer.CHAT_TEMPLATES, list(named))
        if default:
            writer.add_chat_template(default)


def checked_vocabulary(folder: Path, config: Config) -> Vocabulary:
    """Needs none of the weights."""
    try:
        own = read_tokenizer(folder, config)
        plain = _vocabulary(own, config.vocab_size)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise OczyError(f"{folder}: its tokenizer files are malformed ({error!r})") from error
    faults = []
    for candidate in _variants(plain):
        with _load(candidate) as loaded:
            if not (fault := disagreement(own, loaded, candidate.templates.get("default"))):
                return _with_stops(candidate, own, [it for it in own.stops if not loaded.stops_at(it)])
        faults.append(fault)
    raise unconvertible(own.path, f"llama.cpp cannot match this tokenizer: {max(faults).description}")


def _variants(plain: Vocabulary) -> Iterator[Vocabulary]:
    yield plain
    if not plain.splitter:
        yield replace(plain, space_prefix=False)
        if template := plain.templates.get("default"):
            # llama.cpp has no setting for a space at the very start alone, so the template writes that one.
            templates = plain.templates | {"default": "{{ ' ' }}" + template}
            yield replace(plain, space_prefix=False, templates=templates)


def _load(vocabulary: Vocabulary) -> closing[LoadedVocabulary]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "vocabulary.gguf")
        with closing(gguf.GGUFWriter(path, "llama")) as writer:
            vocabulary.add_to(writer)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        return closing(LoadedVocabulary(path))


def _with_stops(vocabulary: Vocabulary, own: OwnTokenizer, unknown: list[int]) -> Vocabulary:
    special = deepcopy(vocabulary.special)
    roles = [role for role in _STOP_ROLES if role not in special.special_token_ids]
    if len(unknown := list(dict.fromkeys(unknown))) > len(roles):
        files = (own.path.with_name(name) for name in ("generation_config.json", "config.json"))
        reason = f"llama.cpp cannot stop at as many tokens as eos_token_id lists ({own.stops})"
        raise unconvertible(next(filter(Path.is_file, files)), reason)
    special.special_token_ids |= dict(zip(roles, unknown, strict=False))
    return replace(vocabulary, special=special)


def _vocabulary(own: OwnTokenizer, size: int) -> Vocabulary:
    rules = json.loads(own.encoder.to_str())
    model = rules["model"]
    if model["type"] != "BPE":
        raise unconvertible(own.path, f"this is a {model['type']} model, and only BPE is converted")
    added = {entry["id"]: entry for entry in rules["added_tokens"]}
    texts = {token: text for text, token in model["vocab"].items() if token not in added}
    if model["byte_fallback"]:
        splitter, pieces = None, _scored_pieces(own.path.with_name("tokenizer.model"), texts, model["merges"])
        if not set(texts.values()) >= _BYTES:
            raise unconvertible(own.path, "it lacks the byte tokens that spell an unknown character")
    else:
        splitter = _splitter(rules, own.path)
        pieces = {token: (text, 0.0, TokenType.NORMAL) for token, text in texts.items()}
    for token, entry in added.items():
        kind = TokenType.CONTROL if entry["special"] else TokenType.USER_DEFINED
        if own.path.name == "tokenizer.model" and pieces.get(token, ())[::2] == (
            entry["content"],
            TokenType.UNKNOWN,
        ):
            continue
        pieces[token] = (entry["content"], 0.0, kind)
    for token, (text, _, kind) in pieces.items():
        if token >= size and kind != TokenType.CONTROL:  # often padding; the probes see if a prompt needs it
            raise unconvertible(
                own.path, f"token {text!r} has id {token}, but vocab_size in config.json is {size}"
            )
    listed = [pieces.get(token, (f"[PAD{token}]", 0.0, TokenType.UNUSED)) for token in range(size)]
    text, count = Counter(text for text, _, _ in listed).most_common(1)[0]
    if count > 1:  # llama.cpp would abort the process
        raise unconvertible(own.path, f"token {text!r} has more than one id")
    return Vocabulary(listed, splitter, _special_tokens(own, splitter, size), own.templates)


def _scored_pieces(path: Path, texts: dict[int, str], merges: list[list[str]]) -> dict[int, Piece]:
    """With SentencePiece's own scores if its file has this vocabulary, or else by the order of the merges."""
    with suppress(OczyError):
        model = read_sentencepiece(path)
        if all(
            token < model.vocab_size() and model.id_to_piece(token) == text for token, text in texts.items()
        ):
            kinds = {
                TokenType.BYTE: model.is_byte,
                TokenType.UNUSED: model.is_unused,
                TokenType.UNKNOWN: model.is_unknown,
            }
            return {
                token: (
                    model.id_to_piece(token),
                    model.get_score(token),
                    next((kind for kind, test in kinds.items() if test(token)), TokenType.NORMAL),
                )
                for token in range(model.vocab_size())
            }
    ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
    return {
        token: (
            text,
            -float(ranks.get(text, len(merges))),
            TokenType.BYTE if text in _BYTES else TokenType.NORMAL,
        )
        for token, text in texts.items()
    }


def _splitter(rules: dict[str, Any], path: Path) -> str:
    rule = rules.get("pre_tokenizer") or {}
    match rule.get("pretokenizers", [rule]):
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "use_regex": True}]:
            return "smollm"
        case [{"type": "ByteLevel", "use_regex": True}]:
            return "gpt-2"
        case [{"pattern": {"Regex": str(regex)}}, {"type": "ByteLevel"}] if r"\p{L}+|\p{N}{1,3}|" in regex:
            return "llama-bpe"
    raise unconvertible(path, "it has neither byte fallback nor a byte-level pre-tokenizer that is known")


def _special_tokens(own: OwnTokenizer, splitter: str | None, size: int) -> gguf.SpecialVocab:
    """gguf's reading of the files, corrected where it differs from the tokenizer's."""
    logging.getLogger("gguf.vocab").setLevel(logging.ERROR)  # or it warns of rules for pairs of texts
    special = gguf.SpecialVocab(own.path.parent, load_merges=bool(splitter), n_vocab=size)
    special.chat_template = None
    if own.eos is None and splitter:  # llama.cpp would end answers at whatever has id 11
        raise unconvertible(own.path.with_name("tokenizer_config.json"), "it names no eos_token")
    ends = {"bos": own.bos, "eos": own.eos}
    special.special_token_ids |= {role: token for role, token in ends.items() if token is not None}
    if special.add_special_token.get("bos", splitter in (None, "llama-bpe")) != own.adds_bos:
        special.add_special_token["bos"] = own.adds_bos
    return special

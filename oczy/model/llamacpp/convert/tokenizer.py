"""A checkpoint's own tokenizer, gathered from whichever files it has. A conversion is held to it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

from oczy.core.errors import OczyError
from oczy.model.llamacpp.convert.checkpoint import Config, read_json, unconvertible

_SPACE = "▁"


@dataclass(frozen=True)
class OwnTokenizer:
    path: Path  # the file that defines it
    encoder: Tokenizer
    bos: int | None
    eos: int | None
    adds_bos: bool
    stops: list[int]  # each of them ends an answer
    templates: dict[str, str]  # by name; "default" is the one for chat


def read_tokenizer(folder: Path, config: Config) -> OwnTokenizer:
    settings = read_json(folder / "tokenizer_config.json", optional=True)
    if "added_tokens_decoder" not in settings:  # which took the place of this file
        settings |= read_json(folder / "special_tokens_map.json", optional=True)
    added, path = _added_tokens(folder, settings), folder / "tokenizer.json"
    if not path.is_file() and (folder / "tokenizer.model").is_file():
        path = folder / "tokenizer.model"
        encoder = _from_sentencepiece(path, settings, added)
    else:
        encoder = _from_json(path, settings)
    for token, entry in sorted(added.items()):
        encoder.add_tokens([entry])
        if encoder.token_to_id(entry.content) != token:
            raise unconvertible(path, f"the other tokenizer files give {entry.content!r} another id, {token}")

    def named(role: str, others: list[int]) -> int | None:
        text = _text(settings.get(f"{role}_token"))
        token = encoder.token_to_id(text) if text else None
        return next((it for it in (token, *others) if it is not None and 0 <= it < config.vocab_size), None)

    generation = read_json(folder / "generation_config.json", optional=True)
    stops = _ids(generation.get("eos_token_id")) or _ids(config.eos_token_id)
    bos, eos = named("bos", _ids(config.bos_token_id)), named("eos", _ids(config.eos_token_id) + stops)
    if path.name == "tokenizer.model":
        adds_bos = bool(settings.get("add_bos_token", True))
    else:
        probe = encoder.encode("a")
        opening = probe.ids[: [*probe.sequence_ids, 0].index(0)]
        bos, adds_bos = opening[0] if bos is None and opening else bos, bool(opening)
        if opening not in ([], [bos]):
            raise unconvertible(
                path, f"its post_processor opens a text with {opening}, not with the BOS token"
            )
    stops = [token for token in stops if 0 <= token < config.vocab_size]
    return OwnTokenizer(path, encoder, bos, eos, adds_bos, stops, _templates(folder, settings))


def _ids(value: int | list[int] | None) -> list[int]:
    return [value] if isinstance(value, int) else list(value or [])


def _text(token: str | dict[str, Any] | None) -> str | None:
    return token["content"] if isinstance(token, dict) else token


def _added_tokens(folder: Path, settings: dict[str, Any]) -> dict[int, AddedToken]:
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    special = {_text(settings.get(f"{role}_token")) for role in ("bos", "eos", "unk", "pad")}
    for key in ("additional_special_tokens", "extra_special_tokens"):
        tokens = settings.get(key) or []
        special |= set(map(_text, tokens.values() if isinstance(tokens, dict) else tokens))
    if "added_tokens_decoder" in settings:
        return {
            int(token): AddedToken(entry["content"], **{flag: entry[flag] for flag in flags if flag in entry})
            for token, entry in settings["added_tokens_decoder"].items()
        }
    if (folder / "tokenizer.json").is_file():  # it has them, with their flags
        return {}
    return {
        int(token): AddedToken(text, special=text in special, normalized=False)
        for text, token in read_json(folder / "added_tokens.json", optional=True).items()
    }


def _from_json(path: Path, settings: dict[str, Any]) -> Tokenizer:
    """As it is written, but that tokenizer_config.json has the last word on a leading space."""
    rules = read_json(path) | {"truncation": None, "padding": None}
    prefix, splitter = settings.get("add_prefix_space"), rules.get("pre_tokenizer") or {}
    if splitter.get("type") == "ByteLevel" and prefix is not None:
        splitter["add_prefix_space"] = prefix
    if splitter.get("type") == "Metaspace" and prefix is False:
        splitter |= {"prepend_scheme": "never", "add_prefix_space": False}
    if (steps := (rules.get("normalizer") or {}).get("normalizers")) and prefix is False:
        steps[:] = [step for step in steps if step["type"] != "Prepend"]
    try:
        return Tokenizer.from_str(json.dumps(rules))
    except Exception as error:  # the library raises no narrower one
        raise OczyError(f"{path}: not a tokenizer ({error})") from error


def read_sentencepiece(path: Path) -> Any:
    try:
        return SentencePieceProcessor(model_file=str(path))
    except (OSError, RuntimeError, ValueError) as error:
        raise unconvertible(path, "not a SentencePiece model, and there is no tokenizer.json") from error


def _from_sentencepiece(path: Path, settings: dict[str, Any], added: dict[int, AddedToken]) -> Tokenizer:
    """The tokenizer that transformers makes of this file. Like it, this does not normalize text."""
    model = read_sentencepiece(path)
    with suppress(RuntimeError):  # only a unigram model can rank several ways to cut a text
        if model.nbest_encode_as_ids("a", 2):
            raise unconvertible(path, "this is a unigram model, and only BPE is converted")
    own = {token: model.id_to_piece(token) for token in range(model.vocab_size())}
    texts = own | {token: entry.content for token, entry in added.items()}
    vocabulary = {text: token for token, text in texts.items()}
    merged = [token for token in own if token not in added and not model.is_byte(token)]
    merges = [
        (text[:cut], text[cut:])
        for text in (own[token] for token in sorted(merged, key=model.get_score, reverse=True))
        for cut in range(1, len(text))
        if text[:cut] in vocabulary and text[cut:] in vocabulary
    ]
    encoder = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    for token in merged:
        if model.is_control(token) or model.is_unknown(token):
            encoder.add_tokens([AddedToken(own[token], special=True, normalized=False)])
        elif len(encoder.model.tokenize(own[token])) > 1 and token in model.encode(f"0{own[token]}0"):
            # No merges lead to it, so it is one of the symbols that the trainer was told to keep whole.
            encoder.add_tokens([AddedToken(own[token], normalized=False)])
    prefix = settings.get("add_prefix_space") is not False and model.encode_as_pieces("a")[0][0] == _SPACE
    if prefix and settings.get("legacy") is not False:  # after every added token too
        encoder.normalizer = normalizers.Prepend(_SPACE)
    scheme = "first" if prefix and settings.get("legacy") is False else "never"
    encoder.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, scheme, split=False)
    encoder.decoder = decoders.Metaspace(_SPACE)
    return encoder


def _templates(folder: Path, settings: dict[str, Any]) -> dict[str, str]:
    """Files win over tokenizer_config.json, as in transformers."""
    files = {path.stem: path for path in (folder / "additional_chat_templates").glob("*.jinja")}
    if (default := folder / "chat_template.jinja").is_file():
        files["default"] = default
    if files:
        return {name: path.read_text(encoding="utf-8") for name, path in files.items()}
    given = settings.get("chat_template") or read_json(folder / "chat_template.json", optional=True).get(
        "chat_template"
    )
    if isinstance(given, list):
        return {entry["name"]: entry["template"] for entry in given}
    return {"default": given} if isinstance(given, str) else dict(given or {})

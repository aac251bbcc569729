"""From what a user gives as `--model` to a GGUF file on disk."""

import re
from functools import partial
from pathlib import Path

from filelock import FileLock

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.model.hub import fetched
from oczy.model.llamacpp.parts import model_files, part_names
from oczy.model.seams import BaseWeights
from oczy.store.code import lasting_code_digests
from oczy.store.digests import cache_folder, digest, file_digest
from oczy.store.files import replacing

PINNED = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
}
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/[\w.-]+)(?<!\.gguf)(?::(?P<file>.+\.gguf))?")
_DESCRIPTION = [
    "config.json",
    "generation_config.json",
    "model.safetensors.index.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
]
_FAILURE = (
    "not a local path, and cannot be fetched from Hugging Face ({}). "
    "Check the name and the network, or give --model a local file or folder"
)


def resolve_model(settings: ModelSettings) -> Path:
    """Fetches and converts on first use; after that it touches neither the network nor torch."""
    local = Path(settings.source)
    if local.is_file():
        return _checked(local)
    if local.is_dir():
        files = {path for pattern in (*_DESCRIPTION, "*.safetensors") for path in local.glob(pattern)}
        origin = {path.relative_to(local).as_posix(): file_digest(path) for path in files if path.is_file()}
        return _converted(local, origin, settings.weights)
    name = _HUB_NAME.fullmatch(settings.source)
    if name is None:
        raise OczyError(
            f"{settings.source}: no such model file or folder "
            "(a model on Hugging Face is named owner/repo or owner/repo:file.gguf)"
        )
    repo, revision = name["repo"], settings.revision or PINNED.get(name["repo"], "main")
    if name["file"]:
        return _checked(fetched(repo, partial(_fetch_gguf, repo, revision, name["file"]), _FAILURE))
    if re.fullmatch("[0-9a-f]{40}", revision):
        ready = _target([repo, revision], settings.weights)
        if ready.is_file():
            return ready
    snapshot = fetched(repo, partial(_fetch_checkpoint, repo, revision), _FAILURE)
    return _converted(snapshot, [repo, snapshot.name], settings.weights)


def check_trainable(settings: ModelSettings) -> None:
    name = _HUB_NAME.fullmatch(settings.source)
    if Path(settings.source).is_file() or (name and name["file"]):
        raise OczyError(
            f"{settings.source}: an adapter cannot be trained on a GGUF file; give --model the Hugging Face "
            "repo or the folder with the model's safetensors (Llama architecture)"
        )


def resolve_base(settings: ModelSettings) -> BaseWeights:
    """For a model that `resolve_model` has converted."""
    if (local := Path(settings.source)).is_dir():
        return BaseWeights(local, settings.source, None)
    repo, revision = settings.source, settings.revision or PINNED.get(settings.source, "main")
    snapshot = fetched(repo, partial(_fetch_checkpoint, repo, revision), _FAILURE)
    return BaseWeights(snapshot, repo, snapshot.name)


def _checked(path: Path) -> Path:
    parts = model_files(path)
    for part in parts:
        with part.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise OczyError(f"{part}: not a GGUF model file (for safetensors, name the model's folder)")
    return parts[0]


def _target(origin: object, weights: str) -> Path:
    # The first release converted without checks. Of its files, only the pinned models' are known to be right.
    if origin not in [list(pin) for pin in PINNED.items()]:
        origin = {"checked": origin}
    key = digest([origin, lasting_code_digests("oczy.model.llamacpp.convert")])
    return cache_folder() / "models" / f"{key[:20]}-{weights}.gguf"


def _converted(folder: Path, origin: object, weights: str) -> Path:
    target = _target(origin, weights)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.is_file():
            from oczy.model.llamacpp.convert import convert

            with replacing(target) as scratch:
                convert(folder, scratch, weights)
            notice(f"Converted the model to {target}")
    return target


def _fetch_gguf(repo: str, revision: str, file: str, offline: bool) -> Path:
    """All its parts, from one commit."""
    from huggingface_hub import hf_hub_download

    first, *rest = part_names(file)
    path = Path(hf_hub_download(repo, first, revision=revision, local_files_only=offline))
    commit = path.parents[first.count("/")].name
    for part in rest:
        hf_hub_download(repo, part, revision=commit, local_files_only=offline)
    return path


def _fetch_checkpoint(repo: str, revision: str, offline: bool) -> Path:
    """The weights come last, once the small files have shown that they can be converted.

    The client hands back whatever an interrupted download left, so what must be there is checked here.
    """
    from huggingface_hub import snapshot_download

    from oczy.model.llamacpp.convert.checkpoint import WHOLE, listed_shards, read_config, weight_files

    def fetch(patterns: list[str], at: str) -> Path:
        return Path(snapshot_download(repo, revision=at, allow_patterns=patterns, local_files_only=offline))

    def lacking(what: str) -> FileNotFoundError:
        return FileNotFoundError(f"found no {what}; a GGUF file is named as {repo}:FILE.gguf")

    folder = fetch(_DESCRIPTION, revision)
    if not (folder / "config.json").is_file():
        raise lacking("config.json")
    config = read_config(folder)
    if not any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model")):
        raise lacking("tokenizer.json or tokenizer.model")
    if not offline:
        from oczy.model.llamacpp.convert.vocabulary import checked_vocabulary

        checked_vocabulary(folder, config)
    shards = listed_shards(folder)
    fetch([WHOLE, *shards] if shards else ["model*.safetensors"], folder.name)
    for path in weight_files(folder) or [folder / WHOLE]:
        if not path.is_file():
            raise lacking(path.name)
    return folder

"""From what a user gives as `--model` to a GGUF file on disk."""

import re
from pathlib import Path

from filelock import FileLock

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.model.hub import fetched
from oczy.model.llamacpp.parts import model_files
from oczy.store.code import lasting_code_digests
from oczy.store.digests import cache_folder, digest, file_digest
from oczy.store.files import replacing

PINNED = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
}
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/[\w.-]+)(?<!\.gguf)(?::(?P<file>.+\.gguf))?")
_CHECKPOINT_FILES = [
    "*.safetensors",
    "config.json",
    "tokenizer*",
    "chat_template.*",
    "added_tokens.json",
    "merges.txt",
]


def resolve_model(settings: ModelSettings) -> Path:
    """Fetches and converts on first use; after that it touches neither the network nor torch."""
    local = Path(settings.source)
    if local.is_file():
        return _checked(local)
    if local.is_dir():
        files = {path for pattern in _CHECKPOINT_FILES for path in local.glob(pattern) if path.is_file()}
        return _converted(local, {path.name: file_digest(path) for path in files}, settings.weights)
    name = _HUB_NAME.fullmatch(settings.source)
    if name is None:
        raise OczyError(
            f"{settings.source}: no such model file or folder "
            "(a model on Hugging Face is named owner/repo or owner/repo:file.gguf)"
        )
    repo, revision = name["repo"], settings.revision or PINNED.get(name["repo"], "main")
    if name["file"]:
        return _checked(_download(repo, revision, name["file"]))
    if re.fullmatch("[0-9a-f]{40}", revision):
        ready = _target([repo, revision], settings.weights)
        if ready.is_file():
            return ready
    snapshot = _download(repo, revision, None)
    return _converted(snapshot, [repo, snapshot.name], settings.weights)


def _checked(path: Path) -> Path:
    parts = model_files(path)
    for part in parts:
        with part.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise OczyError(f"{part}: not a GGUF model file (for safetensors, name the model's folder)")
    return parts[0]


def _target(origin: object, weights: str) -> Path:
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


def _download(repo: str, revision: str, file: str | None) -> Path:
    """A file or a checkpoint folder."""
    from huggingface_hub import hf_hub_download, snapshot_download

    def fetch(offline: bool) -> Path:
        if file:
            return Path(hf_hub_download(repo, file, revision=revision, local_files_only=offline))
        patterns = _CHECKPOINT_FILES
        folder = Path(
            snapshot_download(repo, revision=revision, allow_patterns=patterns, local_files_only=offline)
        )
        if not any(folder.glob("*.safetensors")):
            raise FileNotFoundError(f"found no safetensors weights; name a GGUF file as {repo}:FILE.gguf")
        return folder

    failure = (
        "not a local path, and cannot be fetched from Hugging Face ({}). "
        "Check the name and the network, or give --model a local file or folder"
    )
    return fetched(repo, fetch, failure)

"""A GGUF model is one file, or is split into parts that llama.cpp finds by their names."""

import re
import shutil
from pathlib import Path

from oczy.core.errors import OczyError
from oczy.store.digests import digest, file_digest
from oczy.store.files import replacing

_PART = re.compile(r"(?P<stem>.+)-(?P<number>\d{5})-of-(?P<count>\d{5})\.gguf")


def part_names(name: str) -> list[str]:
    """The names of all the model's files, given that of any one."""
    part = _PART.fullmatch(name)
    if part is None or not 1 <= int(part["number"]) <= int(part["count"]):
        return [name]
    return [f"{part['stem']}-{number + 1:05}-of-{part['count']}.gguf" for number in range(int(part["count"]))]


def model_files(path: Path) -> list[Path]:
    """llama.cpp is given the first."""
    files = [path.with_name(name) for name in part_names(path.name)]
    for file in files:
        if file != path and not file.is_file():
            raise OczyError(
                f"{file}: missing; this model has {len(files)} parts, which must be in one folder"
            )
    return files


def model_digest(path: Path) -> str:
    digests = [file_digest(file) for file in model_files(path)]
    return digests[0] if len(digests) == 1 else digest(digests)


def copy_model(path: Path, folder: Path) -> Path:
    """Names the copy by its digest, and keeps what is there already if that is intact."""
    files, name = model_files(path), f"{model_digest(path)}.gguf"
    if _PART.fullmatch(path.name):
        name += f"-00001-of-{len(files):05}.gguf"
    copies = [folder / part for part in part_names(name)]
    for file, copy in zip(files, copies, strict=True):
        if not (copy.is_file() and file_digest(copy) == file_digest(file)):
            with replacing(copy) as scratch:
                shutil.copyfile(file, scratch)
    return copies[0]

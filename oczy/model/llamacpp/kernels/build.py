"""Chooses the kernels for this machine, and compiles them against the installed llama.cpp."""

import os
import shlex
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from filelock import FileLock

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.model.llamacpp.processor import has_feature
from oczy.store.digests import cache_folder, digest, file_digest
from oczy.store.files import replacing

# By the feature that each needs, the fastest first. All give the same bits.
VARIANTS = {
    "avx512_vnni": ("-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512vnni"),
    "avx_vnni": ("-mavxvnni",),
    "avx2": (),
}
_FLAGS = ["-O3", "-shared", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-fno-strict-aliasing"]
_FLAGS += ["-mavx2", "-mfma", "-mf16c"]
_SOURCES = sorted(Path(__file__).parent.glob("*.[ch]"))


@cache
def source_digest() -> str:
    return digest([_FLAGS, {path.name: file_digest(path) for path in _SOURCES}])


def chosen_kernels(settings: ModelSettings) -> Path | None:
    """Their library, or None where llama.cpp's own are used."""
    if settings.kernels == "llama.cpp":
        return None
    variant = None if settings.n_gpu_layers else _variant()
    if settings.kernels == "auto":
        return _if_it_compiles(variant) if variant else None
    if not variant:
        raise OczyError(
            "model.kernels: oczy's need Linux, an x86 processor with AVX2, and model.n_gpu_layers=0; "
            "set model.kernels=auto"
        )
    return compiled(variant)


def kernels_name(settings: ModelSettings) -> str:
    """What `model.kernels` comes to on this machine."""
    return "oczy" if chosen_kernels(settings) else "llama.cpp"


def _variant() -> str | None:
    return next(filter(has_feature, VARIANTS), None) if sys.platform == "linux" else None


@cache
def _if_it_compiles(variant: str) -> Path | None:
    try:
        return compiled(variant)
    except OczyError as error:
        notice(f"{error}. Using llama.cpp's, which are slower; set model.kernels=llama.cpp to keep to those.")
        return None


def compiled(variant: str) -> Path:
    package = distribution("llama-cpp-python")
    headers, libraries = package.locate_file("include"), package.locate_file("llama_cpp/lib")
    key = digest([source_digest(), package.version, VARIANTS[variant]])
    target = cache_folder() / "kernels" / f"{key[:20]}-{variant}.so"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.is_file():
            compiler = shlex.split(os.environ.get("CC") or "cc")
            command = [*compiler, *_FLAGS, *VARIANTS[variant], f"-I{headers}"]
            command += [str(path) for path in _SOURCES if path.suffix == ".c"]
            with replacing(target) as scratch:
                _run([*command, f"-L{libraries}", "-lggml-base", "-o", str(scratch)])
    return target


def _run(command: list[str]) -> None:
    failure = f"model.kernels: cannot compile oczy's kernels with {command[0]}"
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise OczyError(f"{failure} ({error.strerror}); install a C compiler, or name one in CC") from error
    if done.returncode:
        errors = (line for line in done.stderr.splitlines() if "error" in line)
        raise OczyError(f"{failure} ({next(errors, f'exit status {done.returncode}')})")

"""Chooses the kernels for this machine, and compiles them against the installed llama.cpp."""

import os
import shlex
import subprocess
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.core.settings import ModelSettings
from oczy.model.llamacpp.processor import has_feature, installed
from oczy.store.digests import cache_folder, digest
from oczy.store.files import replacing

# By the feature that each needs, the fastest first. All give the same bits.
VARIANTS = {
    "avx512_vnni": ("-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512vnni"),
    "avx_vnni": ("-mavxvnni",),
    "avx2": (),
}
_FLAGS = ["-O3", "-shared", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-fno-strict-aliasing"]
_FLAGS += ["-mavx2", "-mfma", "-mf16c"]
_FAILURE = "model.kernels: cannot compile oczy's kernels with cc, or the compiler in CC"
_SOURCES = sorted(Path(__file__).parent.glob("*.[ch]"))


@cache
def source_digest() -> str:
    return digest([_FLAGS, {path.name: path.read_text("utf-8") for path in _SOURCES}])


def chosen_kernels(settings: ModelSettings) -> Path | None:
    """Their library, or None where llama.cpp's own are used."""
    if settings.kernels == "llama.cpp":
        return None
    variant = _variant()
    if settings.kernels == "auto":
        return _if_it_compiles(variant) if variant else None
    if not variant:
        raise OczyError(
            "model.kernels: oczy's need Linux, an x86 processor with AVX2, and llama-cpp-python's own "
            "build for the CPU alone; set model.kernels=auto"
        )
    return compiled(variant)


def kernels_name(settings: ModelSettings) -> str:
    """What `model.kernels` comes to on this machine."""
    return "oczy" if chosen_kernels(settings) else "llama.cpp"


def _variant() -> str | None:
    """A back end such as BLAS or CUDA could not run their nodes, and another library has other headers."""
    backends = {path.stem.split("-")[1] for path in installed("llama_cpp/lib").glob("libggml-*.so")}
    if sys.platform != "linux" or backends != {"base", "cpu"} or os.environ.get("LLAMA_CPP_LIB_PATH"):
        return None
    return next(filter(has_feature, VARIANTS), None)


@cache
def _if_it_compiles(variant: str) -> Path | None:
    try:
        return compiled(variant)
    except OczyError as error:
        notice(f"{error}. Using llama.cpp's, which are slower; model.kernels=llama.cpp asks for those.")
        return None


def compiled(variant: str) -> Path:
    headers = installed("include")
    command = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS, *VARIANTS[variant], f"-I{headers}"]
    command += [str(path) for path in _SOURCES if path.suffix == ".c"]
    command += [f"-L{installed('llama_cpp/lib')}", "-lggml-base"]
    try:
        key = digest(
            [source_digest(), VARIANTS[variant], sha256((headers / "ggml.h").read_bytes()).hexdigest()]
        )
        target = cache_folder() / "kernels" / f"{key[:20]}-{variant}.so"
        if not target.is_file():
            with replacing(target) as scratch:
                subprocess.run([*command, "-o", scratch], check=True, capture_output=True, errors="replace")
    except OSError as error:
        raise OczyError(f"{_FAILURE}: {error.filename}: {error.strerror}") from error
    except subprocess.CalledProcessError as error:
        cause = next((line for line in error.stderr.splitlines() if "error" in line), f"{command[0]} failed")
        raise OczyError(f"{_FAILURE}: {cause}") from error
    return target

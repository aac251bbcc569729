"""Finds the builds of llama.cpp that would die on this processor with "Illegal instruction"."""

import os
import platform
import signal
import subprocess
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from oczy.core.errors import OczyError
from oczy.core.progress import notice

# By ggml's name: NumPy's, which asks the processor itself and so holds in an emulator, or else Linux's.
_BY_NUMPY = {"avx": "AVX", "avx2": "AVX2", "fma": "FMA3", "f16c": "F16C", "avx512": "AVX512F"}
_BY_NUMPY |= {"avx512_vbmi": "AVX512VBMI", "avx512_vnni": "AVX512VNNI", "dotprod": "ASIMDDP", "sve": "SVE"}
_BY_LINUX = {name: name for name in ("avx_vnni", "avx512_bf16", "amx_int8")} | {"matmul_int8": "i8mm"}
# In a process of its own, since even loading the library can be fatal.
_LIST_FEATURES = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(*(name for name in sys.argv[2:] if getattr(library, "ggml_cpu_has_" + name, bool)()))
"""


def check_processor() -> None:
    """Refuses a build for another processor."""
    library = _library()
    if not library.is_file():  # not Linux, or a build that picks its kernels as it starts
        return
    command = [sys.executable, "-I", "-S", "-c", _LIST_FEATURES, str(library), *_BY_NUMPY, *_BY_LINUX]
    built = subprocess.run(command, capture_output=True, text=True)
    lacking = [name.upper() for name in built.stdout.split() if not has_feature(name)]
    if lacking or built.returncode == -signal.SIGILL:
        which = ", ".join(lacking) or "it cannot even be loaded"
        raise OczyError(
            f"llama.cpp was compiled for instructions that the processor of {platform.node()} lacks "
            f"({which}). Compile it on that machine: {_reinstall()}"
        )


@cache
def amx_is_broken() -> bool:
    """GCC 12.2 optimises away the set-up of the tiles in llama.cpp's kernels for Intel's AMX."""
    if not (_library().is_file() and has_feature("amx_int8")):
        return False
    probe = Path(__file__).with_name("amx_probe.py")
    done = subprocess.run([sys.executable, "-I", "-S", probe, _library()], capture_output=True)
    broken = done.returncode == -signal.SIGILL
    if broken:
        notice(
            "This build of llama.cpp crashes on the processor's AMX, so it runs without, and slower. "
            f"To compile it anew: CXXFLAGS='-fno-tree-dse -fno-dse' {_reinstall()}"
        )
    return broken


@cache
def installed(folder: str) -> Path:
    """A folder that llama-cpp-python installed."""
    return Path(str(distribution("llama-cpp-python").locate_file(folder)))


def _library() -> Path:
    return Path(os.environ.get("LLAMA_CPP_LIB_PATH") or installed("llama_cpp/lib"), "libggml-cpu.so")


def _reinstall() -> str:
    package = f"llama-cpp-python=={distribution('llama-cpp-python').version}"
    return f"{sys.executable} -m pip install --force-reinstall --no-deps --no-cache-dir {package}"


def has_feature(feature: str) -> bool:
    if feature in _BY_NUMPY:
        return bool(__cpu_features__[_BY_NUMPY[feature]])
    return _BY_LINUX[feature] in Path("/proc/cpuinfo").read_text().split()

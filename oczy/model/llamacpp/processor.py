"""Refuses a llama.cpp that was compiled for another processor, which would die with "Illegal instruction"."""

import os
import platform
import signal
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from oczy.core.errors import OczyError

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
    package = distribution("llama-cpp-python")
    folder = os.environ.get("LLAMA_CPP_LIB_PATH") or str(package.locate_file("llama_cpp/lib"))
    library = Path(folder, "libggml-cpu.so")
    if not library.is_file():  # not Linux, or a build that picks its kernels as it starts
        return
    command = [sys.executable, "-I", "-S", "-c", _LIST_FEATURES, str(library), *_BY_NUMPY, *_BY_LINUX]
    built = subprocess.run(command, capture_output=True, text=True)
    lacking = [name.upper() for name in built.stdout.split() if not _has(name)]
    if lacking or built.returncode == -signal.SIGILL:
        which = ", ".join(lacking) or "it cannot even be loaded"
        raise OczyError(
            f"llama.cpp was compiled for instructions that the processor of {platform.node()} lacks "
            f"({which}). Compile it on that machine: {sys.executable} -m pip install "
            f"--force-reinstall --no-deps --no-cache-dir llama-cpp-python=={package.version}"
        )


def _has(feature: str) -> bool:
    if feature in _BY_NUMPY:
        return bool(__cpu_features__[_BY_NUMPY[feature]])
    return _BY_LINUX[feature] in Path("/proc/cpuinfo").read_text().split()

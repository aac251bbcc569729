"""The optional parts of an install."""

import shlex
import sys
from importlib.util import find_spec

from oczy.core.errors import OczyError

_MODULES = {"serve": ("fastapi", "uvicorn"), "weights": ("peft",), "dask": ("prefect_dask",)}


def require_extra(extra: str, what: str) -> None:
    """The command names this Python, whose pip finds oczy installed and adds only what the extra lacks."""
    if not all(map(find_spec, _MODULES[extra])):
        command = shlex.join([sys.executable, "-m", "pip", "install", f"oczy[{extra}]"])
        raise OczyError(f"{what}: needs oczy's {extra} extra; run {command}")

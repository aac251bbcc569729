"""Arrays in a safetensors file, with a JSON document: in a file beside it, or in one more tensor."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from oczy.store.files import DamagedError, read_document, replacing, write_document

Arrays = dict[str, NDArray[Any]]
Document = dict[str, Any]


def save_arrays(
    path: Path, version: int, document: Document, parts: Mapping[str, Arrays], beside: Path | None = None
) -> None:
    arrays = {
        f"{part}.{name}": np.ascontiguousarray(parts[part][name]) for part in parts for name in parts[part]
    }
    if beside:
        write_document(beside, version, document)
    else:
        text = json.dumps({"format": version, **document}, separators=(",", ":"))
        arrays["document"] = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(save(arrays, {"oczy.format": str(version)} if beside else None))


def load_arrays(path: Path, version: int, beside: Path | None = None) -> tuple[Document, dict[str, Arrays]]:
    parts: dict[str, Arrays] = defaultdict(dict)
    try:
        for key, values in load(path.read_bytes()).items():
            part, _, name = key.partition(".")
            parts[part][name] = values
        inside = None if beside else parts["document"][""].tobytes()
    except (SafetensorError, KeyError) as error:
        raise DamagedError(f"{path}: damaged ({error})") from error
    return read_document(beside or path, version, inside), parts

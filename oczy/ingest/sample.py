"""The bundled, model-written chat logs that the tutorial runs on."""

from pathlib import Path

from oczy.core.errors import OczyError
from oczy.core.resources import bundled
from oczy.store.files import replacing

SAMPLE = "helpdesk.jsonl"


def write_sample(folder: Path) -> Path:
    logs, target = (bundled("data") / "sample" / SAMPLE).read_bytes(), folder / SAMPLE
    if folder.exists() and not folder.is_dir():
        raise OczyError(f"{folder}: is a file; name the folder to write {SAMPLE} into")
    if target.exists() and target.read_bytes() != logs:
        raise OczyError(f"{target}: exists, and is not the sample; name another folder")
    with replacing(target) as scratch:
        scratch.write_bytes(logs)
    return target

"""An artifact on logs holds no text or vector itself. It lists the shards that do, which runs share."""

from collections.abc import Iterable
from pathlib import Path

from oczy.store.files import read_document, write_document

FORMAT = 1
LIST = "shards.json"


def shard_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{'[0-9a-f]' * 64}.parquet"))


def list_shards(artifact: Path, dataset: str, names: Iterable[str]) -> None:
    write_document(artifact / LIST, FORMAT, {"dataset": dataset, "shards": sorted(set(names))})


def shards_of(artifact: Path) -> list[Path]:
    """Of a stored artifact. Empty for one that has none."""
    if not (artifact / LIST).exists():
        return []
    listed = read_document(artifact / LIST, FORMAT)
    folder = artifact.parents[3] / "datasets" / listed["dataset"] / "shards"
    return [folder / f"{name}.parquet" for name in listed["shards"]]
